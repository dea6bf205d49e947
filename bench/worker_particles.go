package main

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/ops"
)

// scrambled gives n words with no order in any of their bits, masked. They are those of peers/cub.cu.
func (w *worker) scrambled(scope *devmgr.Scope, n int, mask uint32) (devmgr.Buffer[uint32], error) {
	words, state := make([]uint32, n), uint64(1)
	for i := range words {
		state = state*6364136223846793005 + 1442695040888963407
		words[i] = uint32(state>>32) & mask
	}
	b, err := devmgr.AllocIn[uint32](scope, w.queue, n)
	if err != nil {
		return b, err
	}
	return b, devmgr.Upload(w.queue, b, words)
}

const warmUps = 2

// timeWarm times count calls of op to completion, after warmUps that it does not.
func (w *worker) timeWarm(count int, op func() error) (reply, error) {
	run := func(count int) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = op()
		}
		return errors.Join(err, w.sync())
	}
	if err := run(warmUps); err != nil {
		return nil, err
	}
	return w.timed(count, func() error { return run(count) })
}

// sort LENGTH COUNT sorts that many pairs of words, COUNT times, each with a copy of the keys that was made beforehand.
// The result is the middle key.
func (w *worker) sort(a arguments) (_ reply, err error) {
	var scope devmgr.Scope
	defer func() { err = errors.Join(err, scope.Free()) }()
	n, count := a.number(0), a.number(1)
	shuffled, shuffledErr := w.scrambled(&scope, n, ^uint32(0))
	copies, copiesErr := devmgr.AllocIn[uint32](&scope, w.queue, n*(warmUps+count))
	values, valuesErr := devmgr.AllocIn[uint32](&scope, w.queue, n)
	err = errors.Join(shuffledErr, copiesErr, valuesErr)
	for at := 0; at < copies.Len() && err == nil; at += n {
		err = devmgr.Copy(w.queue, copies.Slice(at, at+n), shuffled)
	}
	if err != nil {
		return nil, err
	}
	sorted := 0
	r, err := w.timeWarm(count, func() error {
		sorted += n
		return ops.SortByKey(w.queue, copies.Slice(sorted-n, sorted), values)
	})
	if err != nil {
		return nil, err
	}
	var middle [1]uint32
	err = devmgr.Download(w.queue, middle[:], copies.Slice(n/2, n/2+1))
	r["result"] = float64(middle[0])
	return r, err
}

// select LENGTH COUNT keeps about half of that many words, COUNT times. The result is how many.
func (w *worker) selectHalf(a arguments) (_ reply, err error) {
	var scope devmgr.Scope
	defer func() { err = errors.Join(err, scope.Free()) }()
	flags, flagsErr := w.scrambled(&scope, a.number(0), 1<<30)
	src, srcErr := devmgr.AllocIn[uint32](&scope, w.queue, flags.Len())
	dst, dstErr := devmgr.AllocIn[uint32](&scope, w.queue, flags.Len())
	count, countErr := devmgr.AllocIn[int64](&scope, w.queue, 1)
	r, err := w.timeWarm(a.number(1), func() error {
		return ops.Select(w.queue, dst, src, devmgr.Cast[int32](flags), count)
	})
	if err = errors.Join(flagsErr, srcErr, dstErr, countErr, err); err != nil {
		return nil, err
	}
	var kept [1]int64
	err = devmgr.Download(w.queue, kept[:], count)
	r["result"] = float64(kept[0])
	return r, err
}

// resize BYTES ARRAYS STEPS grows each array by 2% a step, on a new pool, and times one resize.
func (w *worker) resize(a arguments) (_ reply, err error) {
	if err := w.open(w.config()); err != nil {
		return nil, err
	}
	size, arrays := a.number(0), make([]devmgr.Buffer[byte], a.number(1))
	defer func() {
		for _, array := range arrays {
			err = errors.Join(err, array.Free())
		}
		err = errors.Join(err, w.device.Trim())
	}()
	step := func() (err error) {
		for i := 0; i < len(arrays) && err == nil; i++ {
			arrays[i], err = devmgr.Resize(w.queue, arrays[i], size)
		}
		size += size / 50
		return errors.Join(err, w.sync())
	}
	if err := step(); err != nil {
		return nil, err
	}
	r, err := w.repeat(a.number(2), len(arrays), step)
	if err == nil {
		r["footprint"] = float64(w.device.Stats().Device.PeakReserved) / float64(len(arrays)*arrays[0].Len())
	}
	return r, err
}
