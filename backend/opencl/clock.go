//go:build cgo && unix

package opencl

/*
#include "api.h"

// A real command, because some drivers keep no times for a marker.
static result send_probe(cl_command_queue queue, cl_mem target) {
	static const char zero = 0;
	ENQUEUE(1, clEnqueueWriteBuffer, queue, target, 0, 0, 1, &zero);
}

static cl_int flush(cl_command_queue queue) { return cl.clFlush(queue); }
*/
import "C"

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// probesPerSync allows for a thread that loses its core while it sends one.
const probesPerSync = 4

// clock ties the device's time to backend.Now. The driver notes when a command is queued, on the device's clock, during
// the call that queues it. That call is short even on a busy device, and the note can be read whenever the command has
// run, so nothing waits.
type clock struct {
	mu      sync.Mutex
	queue   C.cl_command_queue
	target  C.cl_mem
	pending []probe
	offset  time.Duration // Now less the device's time
	known   bool
	fault   error // once set, the clock is unusable
	last    reading
}

// reading is when a probe started by the device's clock, and when it was sent by the host's.
type reading struct{ device, host time.Duration }

// runsAfter reports whether the device's clock is a clock at all. Some drivers give every command the same few small
// numbers for its times. A coarse clock may seem to stand still, but not for as long as stillFor.
func (r reading) runsAfter(last reading) bool {
	const stillFor = 500 * time.Millisecond
	return r.device >= time.Microsecond && (r.device != last.device || r.host-last.host < stillFor)
}

type probe struct {
	event         C.cl_event
	before, after time.Duration // the call that queued it
}

func (c *context) SyncClock() error {
	k := &c.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.prepareLocked(c); err != nil {
		return err
	}
	if err := k.harvestLocked(); err != nil || len(k.pending) > 0 {
		return err
	}
	for range probesPerSync {
		before := backend.Now()
		r := C.send_probe(k.queue, k.target)
		after := backend.Now()
		if err := check("clEnqueueWriteBuffer to read the clock", r.status); err != nil {
			return err
		}
		k.pending = append(k.pending, probe{r.handle, before, after})
	}
	return check("clFlush", C.flush(k.queue))
}

func (k *clock) prepareLocked(c *context) (err error) {
	if k.queue == 0 {
		k.queue, err = c.createQueue(0, C.CL_QUEUE_PROFILING_ENABLE)
	}
	if err == nil && k.target == 0 {
		k.target, err = c.createBuffer(0, 1)
	}
	return err
}

// read reports the offset as not known until the first probes have run.
func (k *clock) read() (offset time.Duration, known bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.harvestLocked(); err != nil {
		return 0, false, err
	}
	if !k.known && len(k.pending) == 0 {
		return 0, false, refusal("read a timer", "the clock has not been synchronised")
	}
	return k.offset, k.known, nil
}

func (k *clock) harvestLocked() error {
	if len(k.pending) == 0 {
		return k.fault
	}
	if done, err := pollEvent(k.pending[len(k.pending)-1].event); !done {
		return err
	}
	best := slices.MinFunc(k.pending, func(a, b probe) int { return cmp.Compare(a.after-a.before, b.after-b.before) })
	queued := eventTime(best.event, C.CL_PROFILING_COMMAND_QUEUED)
	started := eventTime(best.event, C.CL_PROFILING_COMMAND_START)
	now := reading{started, best.after}
	if !now.runsAfter(k.last) {
		k.fault = failure(nil, "read the clock", "the device's clock is unusable: its driver gives commands no true "+
			"times, so timers and timelines cannot work on it")
		return cmp.Or(k.dropProbesLocked(), k.fault)
	}
	k.offset, k.known, k.last = best.offset(queued, started, backend.Now()), true, now
	return k.dropProbesLocked()
}

// offset distrusts a time of queuing that would have the probe start before it was sent, or after it was seen complete:
// such a driver takes that time from another clock.
func (p probe) offset(queued, started, seen time.Duration) time.Duration {
	if started < queued || started-queued > seen-p.before {
		return p.after - started
	}
	return (p.before+p.after)/2 - queued
}

func (k *clock) dropProbesLocked() (err error) {
	for _, p := range k.pending {
		err = cmp.Or(err, releaseEvent(p.event))
	}
	k.pending = k.pending[:0]
	return err
}

func (c *context) closeClock() error {
	k := &c.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	err := cmp.Or(finishQueue(k.queue), k.dropProbesLocked(), c.releaseQueue(k.queue))
	if k.target != 0 {
		err = cmp.Or(err, c.releaseBuffer(k.target))
	}
	return err
}
