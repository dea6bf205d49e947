package main

import (
	"errors"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// noMemory is a pool's source that has addresses and nothing behind them.
type noMemory struct{ bufpool.Region }

func (noMemory) Alloc(int64) (bufpool.Region, error)   { return noMemory{}, nil }
func (noMemory) Reserve(int64) (bufpool.Region, error) { return noMemory{}, nil }
func (noMemory) Map(_, _ int64) error                  { return nil }
func (noMemory) Unmap(_, _ int64) error                { return nil }
func (noMemory) Free() error                           { return nil }

// tunedLimit is the pool.max that devctl tune finds: the highest address that the workload reaches, in whole pages.
func (w workload) tunedLimit() (int, error) {
	const ample, page = 1 << 44, 2 * mib
	pool, err := bufpool.New(noMemory{}, bufpool.Options{Limit: ample, Initial: ample})
	if err != nil {
		return 0, err
	}
	front, slots, top := pool.NewFront(progress.NewClock(nil)), make([]bufpool.Handle, w.slots()), int64(0)
	for _, o := range w {
		slot := &slots[o.slot]
		if !slot.IsZero() {
			err = errors.Join(err, slot.Free())
		}
		if *slot = (bufpool.Handle{}); o.size == 0 || err != nil {
			continue
		}
		if *slot, err = front.Alloc(int64(o.size)); err == nil {
			place, _ := slot.Place() // the buffer is live
			top = max(top, place.Offset+place.Size)
		}
	}
	return int((top + page - 1) / page * page), err
}
