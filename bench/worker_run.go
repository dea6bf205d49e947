package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
)

const writeGroup = 256 // as in peers/pool_requests.h

// replayTimed is replay that tells the time of each allocation, and gives that of all allocations and frees.
func (l *lane) replayTimed(allocated func(b bytesBuffer, took time.Duration) error) (total time.Duration, err error) {
	epoch := time.Now() // Since reads one clock, and Now two
	for _, o := range l.ops {
		slot, started := &l.slots[o.slot], time.Since(epoch)
		if slot.Len() != 0 {
			err = slot.Free()
			freed := time.Since(epoch)
			*slot, total, started = bytesBuffer{}, total+freed-started, freed
		}
		if o.size != 0 && err == nil {
			*slot, err = devmgr.Alloc[byte](l.queue, o.size)
			took := time.Since(epoch) - started
			if total += took; err == nil {
				err = allocated(*slot, took)
			}
		}
		if err != nil {
			break
		}
	}
	return total, err
}

// each COUNT FILE gives the 99.9th percentile of an allocation's time.
func (w *worker) each(a arguments) (reply, error) {
	if err := w.loadLanes(a); err != nil {
		return nil, err
	}
	times := make([]time.Duration, 0, a.number(0))
	_, err := w.lanes[0].replayTimed(func(_ bytesBuffer, took time.Duration) error {
		times = append(times, took)
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(times)
	return reply{"p99.9": float64(times[len(times)*999/1000])}, nil
}

// write COUNT FILE launches a kernel on each new buffer, and gives the share of the whole run that the pool took.
func (w *worker) write(a arguments) (reply, error) {
	kernel, err := w.kernel("write_all")
	if err = errors.Join(err, w.loadLanes(a)); err != nil {
		return nil, err
	}
	l, inPool := w.lanes[0], time.Duration(0)
	r, err := w.timed(len(l.ops), func() (err error) {
		inPool, err = l.replayTimed(func(b bytesBuffer, _ time.Duration) error {
			n := b.Len() / 4
			return l.queue.Launch(kernel, devmgr.Range(n).Group(writeGroup), b, uint32(n))
		})
		return errors.Join(err, l.queue.Sync(context.Background()))
	})
	r["share"] = float64(inPool) / (r["ns"] * float64(len(l.ops)))
	return r, err
}
