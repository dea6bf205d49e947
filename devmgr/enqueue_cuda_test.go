//go:build cgo && linux

package devmgr_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudaraw"
)

// libraryDouble stands for a library such as cuFFT. It calls the driver itself, on the one stream that it was given.
type libraryDouble struct {
	queue backend.Queue
	add   backend.Kernel
}

func (l *lab) newLibrary() libraryDouble {
	driver, err := cuda.Load()
	l.ok(err)
	context, err := driver.Open(l.d.Info().Ordinal)
	l.ok(err)
	program, err := context.Build(backendtest.Source(backend.CUDA))
	l.ok(err)
	add, err := program.Kernel("add")
	l.ok(err)
	queue, err := context.AdoptQueue(l.handleOf(l.q))
	l.ok(err)
	l.Cleanup(func() { l.ok(l.q.Close(), queue.Close(), program.Close(), context.Close()) })
	return libraryDouble{queue, add}
}

func wordAt(address uintptr) backend.Ref {
	return backendtest.Whole(&backend.Memory{Handle: address, Size: 4})
}

func (d libraryDouble) addTo(address uintptr, by uint32) error {
	return d.queue.Launch(backendtest.Add(d.add, wordAt(address), wordAt(address), by))
}

func TestALibrarysLaunchesJoinTheGraphOfABatchOrACapture(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		library, b, by, want := l.newLibrary(), holding(l.lab, l.q, []uint32{0}), uint32(0), uint32(0)
		step := func(q *devmgr.Queue) error {
			l.add(q, b, b, 1)
			return q.Enqueue("twice", func(n devmgr.Native) error {
				by++
				want += 1 + 2*by
				return errors.Join(library.addTo(n.Buffers[0], by), library.addTo(n.Buffers[0], by))
			}, b)
		}
		asOneGraph := map[string]int64{"Intercept": 1, "Graph.Update": 2, "Replay": 1}
		l.eventually(asOneGraph, func() { l.ok(l.q.Batch(func() error { return step(l.q) })) })
		graph := l.capture(l.q, step)
		l.eventually(asOneGraph, func() { l.ok(l.q.Replay(graph)) })
		assert.Equal(l, []uint32{want}, contents(l.lab, l.q, b))
	})
}

func TestALibraryCallThatCannotJoinAGraphStillGivesTheRightResult(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		library, b, spare := l.newLibrary(), allocate[uint32](l.lab, l.q, 1), allocate[uint32](l.lab, l.q, 1)
		mine := errors.New("the library failed")
		for name, c := range map[string]struct {
			then      func(n devmgr.Native) error
			err       error
			discarded bool // so that the function is called a second time
		}{
			"it waits": {discarded: true, then: func(n devmgr.Native) error { return library.queue.Read(make([]byte, 4), wordAt(n.Buffers[1])) }},
			"it waits, and panics if that fails": {discarded: true, then: func(n devmgr.Native) error {
				if err := library.queue.Read(make([]byte, 4), wordAt(n.Buffers[1])); err != nil {
					panic(err)
				}
				return nil
			}},
			"it fills": {then: func(n devmgr.Native) error { return library.queue.Fill(wordAt(n.Buffers[1]), 4, []byte{1}) }},
			"it copies": {then: func(n devmgr.Native) error {
				return library.queue.Copy(wordAt(n.Buffers[1]), wordAt(n.Buffers[0]), backend.Linear(4))
			}},
			"another thread waits for the device": {discarded: true, then: func(devmgr.Native) error {
				l.together(1, func(int) error {
					return library.queue.Do(func(backend.Native) error { cudaraw.SynchronizeContext(); return nil })
				})
				return nil
			}},
			"it fails": {then: func(devmgr.Native) error { return mine }, err: mine},
			"it makes many launches": {then: func(n devmgr.Native) (err error) {
				for range 70 {
					err = errors.Join(err, library.addTo(n.Buffers[1], 1))
				}
				return err
			}},
		} {
			l.ok(devmgr.Fill(l.q, b, 0))
			calls := 0
			for range 5 {
				assert.ErrorIs(l, l.q.Batch(func() error {
					l.add(l.q, b, b, 1)
					defer l.add(l.q, b, b, 100)
					return l.q.Enqueue(name, func(n devmgr.Native) error {
						calls++
						return errors.Join(library.addTo(n.Buffers[0], 10), c.then(n))
					}, b, spare)
				}), c.err, name)
			}
			assert.Equal(l, []uint32{555}, contents(l.lab, l.q, b), name)
			assert.Equal(l, c.discarded, calls > 5, name)
		}
	})
}

func TestEnqueuesFunctionMayPanicOrMisuseItsQueue(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		library, b := l.newLibrary(), holding(l.lab, l.q, []uint32{0})
		for range 4 {
			assert.PanicsWithValue(l, "planted", func() {
				_ = l.q.Batch(func() error {
					return l.q.Enqueue("panics", func(n devmgr.Native) error {
						l.ok(library.addTo(n.Buffers[0], 1))
						panic("planted")
					}, b)
				})
			})
		}
		var err error
		for range 2 {
			err = l.q.Batch(func() error {
				return l.q.Enqueue("fills", func(devmgr.Native) error { return devmgr.Fill(l.q, b, 4) })
			})
		}
		refusal(l, err, devmgr.ErrInvalid, "use Do")
		for range 2 {
			err = l.q.Batch(func() error {
				l.add(l.q, b, b, 0)
				return l.q.Enqueue("waits", func(devmgr.Native) error { return l.side.After(l.q) })
			})
		}
		refusal(l, err, devmgr.ErrInvalid, "use Do")
		l.sync(l.side)
		assert.Equal(l, []uint32{4}, contents(l.lab, l.q, b))
	})
}

func TestAWaitForTheDeviceInsideDoNeitherFailsNorRepeatsAnotherGoroutinesCall(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		const steps = 300
		library, b, calls := l.newLibrary(), holding(l.lab, l.q, []uint32{0}), 0
		inCall := make(chan struct{})
		l.together(2, func(worker int) (err error) {
			if worker == 0 {
				for range inCall {
					err = errors.Join(err, l.side.Do(func(devmgr.Native) error {
						assert.Zero(l, cudaraw.SynchronizeContext())
						return nil
					}))
				}
				return err
			}
			defer close(inCall)
			for step := 0; step < steps && err == nil; step++ {
				err = l.q.Batch(func() error {
					return l.q.Enqueue("adds", func(n devmgr.Native) error {
						if calls++; step%10 == 0 {
							inCall <- struct{}{}
							time.Sleep(time.Millisecond) // lets the other goroutine reach its Do
						}
						return library.addTo(n.Buffers[0], 1)
					}, b)
				})
			}
			return err
		})
		assert.Equal(l, steps, calls)
		assert.Equal(l, []uint32{steps}, contents(l.lab, l.q, b))
	})
}

func TestAnAllocationThatWouldWaitForTheBatchFromInsideEnqueueIsRefused(t *testing.T) {
	onCUDA(t, func(counted countedLab) {
		const limit = 64 << 20
		cfg := counted.cfg
		cfg.Split, cfg.Pool.Max, cfg.Pool.Growth = 1, config.Bytes(limit), config.GrowthSlabs
		l := newLab(counted.T, cfg)
		var err error
		for try := 0; try < 200 && err == nil; try++ { // a batch that is interrupted for a millisecond holds nothing
			err = l.q.Batch(func() error {
				half := allocate[uint32](l, l.q, limit/8)
				l.ok(devmgr.Fill(l.q, half, 1), half.Free())
				return l.q.Enqueue("allocates", func(devmgr.Native) error {
					most, err := devmgr.Alloc[byte](l.side, limit*3/4)
					return errors.Join(err, most.Free())
				})
			})
			l.ok(l.d.Trim())
		}
		refusal(l, err, devmgr.ErrInvalid, "use Do")
		l.sync(l.q)
		assert.Zero(l, l.d.Stats().Device.Reserved, "the refused request still has a claim")
	})
}
