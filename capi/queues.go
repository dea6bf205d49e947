//go:build cgo && linux

package main

// #include "entry.h"
import "C"

import (
	"context"
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/native"
)

const (
	// perThreadHandle is cudaStreamPerThread. It and the handles below it name default streams, which each card has.
	perThreadHandle = 2
	// Threads that name their own streams are spread over so many queues. Those that share one are as safe, but their
	// streams wait for each other whenever they take turns.
	threadQueues = 64
)

// queueName is a queue as a call names it.
type queueName struct {
	handle uintptr
	thread uint64 // the caller's number, if the handle may mean another stream on each thread
	// hasCache says that the call found the queue's cache, and so has just seen that its work goes into no graph.
	hasCache bool
}

func nameOf(queue C.queue_name, cached C.int) queueName {
	return queueName{uintptr(queue.handle), uint64(queue.thread), cached == C.CACHE_MISSED}
}

func (n queueName) inC() C.queue_name {
	return C.queue_name{handle: C.uintptr_t(n.handle), thread: C.uint64_t(n.thread)}
}

func (n queueName) isDefault() bool { return n.handle <= perThreadHandle }

// queue is one that the program has named.
type queue struct {
	*devmgr.Queue
	core      *engine.Queue
	perThread bool
}

// user is the call's use of the queue.
func (q *queue) user(n queueName) native.User {
	u := native.User{Stream: q.core.Stream(), Uncaptured: n.hasCache}
	if q.perThread {
		u.Thread = n.thread
	}
	return u
}

func (d *device) knownLocked(n queueName) *queue {
	if n.handle == perThreadHandle {
		return d.threads[n.thread%threadQueues]
	}
	return d.queues[n.handle]
}

// queueLocked finds one of the device's queues, and adopts it if this is its first use.
func (d *device) queueLocked(n queueName) (*queue, error) {
	if q := d.knownLocked(n); q != nil {
		return q, nil
	}
	adopted, err := d.adopt(n)
	if err != nil {
		if len(d.queues)+len(d.named)+threadQueues >= config.MaxQueues {
			err = fmt.Errorf("%w; call gpuyard_forget_queue for each that is no longer used", err)
		}
		return nil, err
	}
	core := engine.Of(adopted)
	q := &queue{Queue: adopted, core: core, perThread: native.Caller(core.Stream()).Thread != 0}
	if n.handle == perThreadHandle {
		d.threads[n.thread%threadQueues] = q
	} else {
		d.queues[n.handle] = q
	}
	return q, nil
}

func (d *device) adopt(n queueName) (*devmgr.Queue, error) {
	options := devmgr.QueueOptions{Name: fmt.Sprintf("%#x", n.handle)}
	if n.handle == perThreadHandle {
		options.Name = fmt.Sprintf("thread %d", n.thread)
	}
	if n.isDefault() && d.context == 0 {
		return d.NewQueue(options) // a device with no context has no handles, and NULL stands for all its queues
	}
	return d.AdoptQueue(n.handle, options)
}

func (d *device) queue(n queueName) (*queue, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queueLocked(n)
}

func (d *device) known(n queueName) *queue {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.knownLocked(n)
}

// queueOfAnyDevice is queue for a handle that may be another open device's. A default stream is this device's.
func (d *device) queueOfAnyDevice(n queueName) (*queue, error) {
	if n.isDefault() {
		return d.queue(n)
	}
	for _, other := range d.all {
		if other == d || other.context != d.context {
			if q := other.known(n); q != nil {
				return q, nil
			}
		}
	}
	q, err := d.queue(n)
	for _, other := range d.all {
		if errors.Is(err, devmgr.ErrInvalid) && other.context != d.context {
			if theirs, refusal := other.queue(n); refusal == nil {
				return theirs, nil
			}
		}
	}
	return q, err
}

// forget lets go of a queue on every device that knows it, since it is about to be destroyed. A default stream is not,
// and other threads may be using it.
func (d *device) forget(n queueName) (err error) {
	if n.isDefault() {
		if q := d.known(n); q != nil {
			return q.Sync(context.Background())
		}
		return nil
	}
	for _, each := range d.all {
		each.mu.Lock()
		q := each.queues[n.handle]
		if q != nil {
			each.closeCachesLocked()
			delete(each.queues, n.handle)
		}
		each.mu.Unlock()
		if q != nil {
			err = errors.Join(err, q.Close())
		}
	}
	return err
}
