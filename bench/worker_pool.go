package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
)

type bytesBuffer = devmgr.Buffer[byte]

// pair SIZE COUNT allocates and frees.
func (w *worker) pair(a arguments) (reply, error) { return w.pairs(devmgr.Alloc[byte], a) }

// pinned-pair SIZE COUNT does so with pinned memory.
func (w *worker) pinnedPair(a arguments) (reply, error) { return w.pairs(devmgr.AllocPinned[byte], a) }

func (w *worker) pairs(alloc func(*devmgr.Queue, int) (bytesBuffer, error), a arguments) (reply, error) {
	size, count := a.number(0), a.number(1)
	return w.timed(count, func() error {
		for range count {
			b, err := alloc(w.queue, size)
			if err == nil {
				err = b.Free()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// A lane is a queue and the buffers that a workload has live on it.
type lane struct {
	queue *devmgr.Queue
	slots []bytesBuffer
	ops   workload
}

func (l *lane) replay() (err error) {
	for _, o := range l.ops {
		slot := &l.slots[o.slot]
		if slot.Len() != 0 {
			if err = slot.Free(); err != nil {
				return err
			}
		}
		if o.size == 0 {
			*slot = bytesBuffer{}
		} else if *slot, err = devmgr.Alloc[byte](l.queue, o.size); err != nil {
			return err
		}
	}
	return nil
}

// addLanes makes them up to n.
func (w *worker) addLanes(n int) error {
	for len(w.lanes) < n {
		queue, err := w.device.NewQueue(devmgr.QueueOptions{})
		if err != nil {
			return err
		}
		w.lanes = append(w.lanes, &lane{queue: queue})
	}
	return nil
}

// loadLanes gives each of a request's files to a lane of its own.
func (w *worker) loadLanes(a arguments) (err error) {
	count, files := a.number(0), a[1:]
	if err = w.addLanes(len(files)); err != nil {
		return err
	}
	for i, file := range files {
		l := w.lanes[i]
		if l.ops, err = loadWorkload(file, count); err != nil {
			return err
		}
		l.slots = append(l.slots, make([]bytesBuffer, max(0, l.ops.slots()-len(l.slots)))...)
	}
	runtime.GC() // or the files' garbage is collected during the measurement
	return nil
}

// play COUNT FILE... replays the start of each file on a lane of its own, all at once.
func (w *worker) play(a arguments) (reply, error) {
	count, files := a.number(0), a[1:]
	if err := w.loadLanes(a); err != nil {
		return nil, err
	}
	if len(files) == 1 {
		return w.timed(count, w.lanes[0].replay)
	}
	return w.measure(count*len(files), func() (time.Duration, error) {
		return together(len(files), func(i int) error { return w.lanes[i].replay() })
	})
}

// together runs f on n goroutines, and gives the time from when all are ready until the last is done.
func together(n int, f func(i int) error) (time.Duration, error) {
	var wg sync.WaitGroup
	var ready atomic.Int64
	starts, ends, failures := make([]time.Time, n), make([]time.Time, n), make([]error, n)
	crowded := n > runtime.GOMAXPROCS(0)
	for i := range n {
		wg.Go(func() {
			// Spinning gives each a thread before the clock starts, as the peers' have.
			for ready.Add(1); ready.Load() < int64(n); {
				if crowded {
					runtime.Gosched()
				}
			}
			starts[i] = time.Now()
			failures[i] = f(i)
			ends[i] = time.Now()
		})
	}
	wg.Wait()
	return slices.MaxFunc(ends, time.Time.Compare).Sub(slices.MinFunc(starts, time.Time.Compare)), cmp.Or(failures...)
}

// clear frees what workloads have left live.
func (w *worker) clear(arguments) (_ reply, err error) {
	for _, l := range w.lanes {
		for _, b := range l.slots {
			err = cmp.Or(err, b.Free())
		}
		clear(l.slots)
	}
	return nil, err
}

// liveHeap is the Go heap in use, less the harness's own tables.
func (w *worker) liveHeap() uint64 {
	var tables uintptr
	for _, l := range w.lanes {
		l.ops = nil
		tables += uintptr(cap(l.slots)) * unsafe.Sizeof(bytesBuffer{})
	}
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc - uint64(tables)
}

func (w *worker) markHeap(arguments) (reply, error) {
	w.heap = w.liveHeap()
	return nil, nil
}

// heap gives the growth since mark-heap, for each live buffer.
func (w *worker) heapPerBuffer(arguments) (reply, error) {
	return reply{"heap": float64(int64(w.liveHeap()-w.heap)) / float64(w.device.Stats().Device.Buffers)}, nil
}

// crowd N shares the same work out among goroutines, and gives the process's resident memory.
func (w *worker) crowd(a arguments) (reply, error) {
	const jobs = 1024
	goroutines := a.number(0)
	_, err := together(goroutines, func(int) error {
		for range jobs / goroutines {
			b, err := devmgr.Alloc[byte](w.queue, 4*kib)
			if err == nil {
				err = errors.Join(devmgr.Fill(w.queue, b, 1), w.sync(), b.Free())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return nil, err
	}
	var size, resident int
	_, err = fmt.Sscan(string(text), &size, &resident)
	contexts := w.device.Stats().ContextsCreated
	return reply{"rss": float64(resident * os.Getpagesize()), "contexts": float64(contexts)}, err
}
