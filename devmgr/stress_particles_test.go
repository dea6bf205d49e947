package devmgr_test

// The stress test's actions that resize, sort, select and send.

import (
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// resize replaces the model too, since a graph of the old buffer is to be refused.
func (w *stressWorker) resize() error {
	i := w.IntN(len(w.buffers))
	old := w.buffers[i]
	n := 1 + w.IntN(min(2*old.Len(), 2<<20))
	if w.IntN(100) == 0 && !old.pinned {
		n = 1 + w.IntN(2<<20)
	}
	resized, err := devmgr.Resize(w.on(old.device, old), old.Buffer, n)
	if err != nil {
		return unlessShort(err, func() {})
	}
	b := *old
	b.Buffer, b.want, w.buffers[i] = resized, make([]uint32, n), &b
	kept := copy(b.want, old.want)
	return w.fillPart(&b, kept, n-kept)
}

func (w *stressWorker) sort() error {
	b := w.pick()
	if b.pinned {
		return nil
	}
	at, _, n := w.span(b, b)
	err := ops.SortByKey(w.on(b.device, b), b.Slice(at, at+n), devmgr.Buffer[uint32]{})
	return unlessShort(err, func() { slices.Sort(b.want[at : at+n]) })
}

// selectSome packs what is not 0 in the first half of a buffer into the second.
func (w *stressWorker) selectSome() error {
	b := w.pick()
	if b.pinned {
		return nil
	}
	q, n := w.on(b.device, b), b.Len()/2
	count, err := devmgr.Alloc[int64](q, 1)
	if err == nil {
		err = ops.Select(q, b.Slice(n, b.Len()), b.Slice(0, n), devmgr.Cast[int32](b.Slice(0, n)), count)
	}
	return errors.Join(unlessShort(err, func() {
		copy(b.want[n:], slices.DeleteFunc(slices.Clone(b.want[:n]), func(x uint32) bool { return x == 0 }))
	}), count.Free())
}

// maxAbs writes the greatest of the rest of a buffer to its first element.
func (w *stressWorker) maxAbs() error {
	b := w.pick()
	if b.pinned || b.Len() < 2 {
		return nil
	}
	err := ops.MaxAbs(w.on(b.device, b), b.Slice(0, 1), b.Slice(1, b.Len()))
	return unlessShort(err, func() { b.want[0] = slices.Max(b.want[1:]) })
}

// send routes the first half of each buffer, or the start of it, to the second halves.
func (w *stressWorker) send() (err error) {
	g, buffers, err := w.team()
	if g == nil {
		return err
	}
	room := slices.MinFunc(buffers, func(a, b *modelled) int { return a.Len() - b.Len() }).Len() / 2
	var dst, src []devmgr.Buffer[uint32]
	var to group.Buffers[int32]
	defer func() { err = errors.Join(err, to.Free()) }()
	arrivals := make([][]uint32, len(buffers))
	for i, b := range buffers {
		parts := make([]int32, w.IntN(room/len(buffers)+1))
		for j := range parts {
			if parts[j] = w.Int32N(int32(len(buffers))+1) - 1; parts[j] >= 0 {
				arrivals[parts[j]] = append(arrivals[parts[j]], b.want[j])
			}
		}
		onDevice, err := devmgr.Alloc[int32](g.Queues()[i], len(parts))
		if to = append(to, onDevice); err == nil {
			err = devmgr.Upload(g.Queues()[i], onDevice, parts)
		}
		if err != nil {
			return unlessShort(err, func() {})
		}
		src, dst = append(src, b.Slice(0, len(parts))), append(dst, b.Slice(b.Len()/2, b.Len()))
	}
	r, err := group.NewRouting(g, to)
	if err != nil {
		return unlessShort(err, func() {})
	}
	err = w.perhapsReplayed(g, func(g *group.Group) error { return group.Send(g, r, dst, src) })
	return errors.Join(r.Free(), unlessShort(err, func() {
		for i, b := range buffers {
			copy(b.want[b.Len()/2:], arrivals[i])
		}
	}))
}
