package devmgr_test

// The stress test's actions through a foreign library, on OpenCL. Buffers come and go all the time, so the cl_mems
// that the library is given overlap those that earlier work still uses.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
)

func (b *modelled) suitsLibrary() bool {
	return cltest.HasLibrary && !b.pinned && b.device.Info().Backend == config.BackendOpenCL
}

// unlessRefused passes over what a driver that lends copies refuses: overlapping views, and a copy that the pool has no
// room for. The library is not called then, so the model stays as it was, and so must the buffer.
func (b *modelled) unlessRefused(err error) error {
	if (errors.Is(err, devmgr.ErrUnordered) || errors.Is(err, devmgr.ErrOutOfMemory)) &&
		devmgr.HasWholeHandles(b.device.Device) {
		return nil
	}
	return err
}

// handOutSpan picks elements of a buffer, from a place at which a cl_mem can start. Half are the whole buffer.
func (w *stressWorker) handOutSpan(b *modelled) (lo, hi int) {
	if w.IntN(2) == 0 {
		return 0, b.Len()
	}
	unit := int(b.device.Info().Alignment / 4)
	lo = w.IntN(b.Len()) / unit * unit
	return lo, lo + 1 + w.IntN(b.Len()-lo)
}

// fillForeign gives the library parts of one buffer, which may overlap. It uses some of them, in any order.
func (w *stressWorker) fillForeign() error {
	b := w.pick()
	if !b.suitsLibrary() {
		return nil
	}
	var parts []devmgr.AnyBuffer
	var starts []int
	for range 1 + w.IntN(3) {
		lo, hi := w.handOutSpan(b)
		parts, starts = append(parts, b.Slice(lo, hi)), append(starts, lo)
	}
	q := w.on(b.device, b)
	return b.unlessRefused(q.Do(func(n devmgr.Native) (err error) {
		for _, i := range w.Perm(len(parts))[:1+w.IntN(len(parts))] {
			value, words := w.Uint32(), parts[i].Len()
			copy(b.want[starts[i]:], slices.Repeat([]uint32{value}, words))
			err = errors.Join(err, cltest.Fill(n.Queue, n.Buffers[i], words, value))
		}
		return err
	}, parts...))
}

func (w *stressWorker) copyForeign() error {
	dst, src := w.pick(), w.pick()
	if dst == src || dst.device != src.device || !dst.suitsLibrary() || !src.suitsLibrary() {
		return nil
	}
	lo, hi := w.handOutSpan(dst)
	q := w.on(dst.device, dst, src)
	return dst.unlessRefused(q.Do(func(n devmgr.Native) error {
		return cltest.Copy(n.Queue, n.Buffers[0], n.Buffers[1], copy(dst.want[lo:hi], src.want))
	}, dst.Slice(lo, hi), src.ReadOnly()))
}

// checkExported reads a buffer through an export, which stays while other work hands out parts of the same bytes.
func (w *stressWorker) checkExported() error {
	b := w.pick()
	if !b.suitsLibrary() {
		return nil
	}
	handle, release, err := b.Export()
	if err != nil {
		return b.unlessRefused(err)
	}
	defer release()
	if err := errors.Join(w.fillForeign(), w.copyForeign()); err != nil {
		return err
	}
	got := make([]uint32, b.Len())
	q := w.on(b.device, b)
	err = q.Do(func(n devmgr.Native) error { return cltest.Read(n.Queue, got, handle) }, b.ReadOnly())
	if err == nil && !slices.Equal(got, b.want) {
		err = fmt.Errorf("%w, read through an export", errWrongByte)
	}
	return err
}
