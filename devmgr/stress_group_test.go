package devmgr_test

// The stress test's actions through packages ops and group. Each makes a group of queues that other workers share.

import (
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// unlessShort passes over a lack of scratch memory, which changes nothing. Otherwise it has the effect on the model.
func unlessShort(err error, effect func()) error {
	if errors.Is(err, devmgr.ErrOutOfMemory) && !errors.Is(err, devmgr.ErrQueueFailed) {
		return nil
	}
	effect()
	return err
}

func (w *stressWorker) scan() error {
	b := w.pick()
	if b.pinned {
		return nil
	}
	at, _, n := w.span(b, b)
	q := w.on(b.device, b)
	return unlessShort(ops.Scan(q, b.Slice(at, at+n), b.Slice(at, at+n)), func() {
		var sum uint32
		for i := at; i < at+n; i++ {
			b.want[i], sum = sum, sum+b.want[i]
		}
	})
}

// team picks a buffer on each device that has one, in any order, and a group of queues that may use them. It gives
// a nil group if there are none.
func (w *stressWorker) team() (g *group.Group, buffers []*modelled, err error) {
	var queues []*devmgr.Queue
	for _, i := range w.Perm(len(w.buffers)) {
		b := w.buffers[i]
		if b.pinned || slices.ContainsFunc(buffers, func(other *modelled) bool { return other.device == b.device }) {
			continue
		}
		queues, buffers = append(queues, w.on(b.device, b)), append(buffers, b)
	}
	if len(queues) != 0 {
		g, err = group.New(queues...)
	}
	return g, buffers, err
}

// perhapsReplayed submits a step, or else captures it and replays it once.
func (w *stressWorker) perhapsReplayed(g *group.Group, step func(*group.Group) error) error {
	if w.IntN(3) != 0 {
		return step(g)
	}
	graph, err := g.Capture(step)
	if err != nil {
		return err
	}
	return errors.Join(g.Replay(graph), graph.Close())
}

func (w *stressWorker) allReduce() error {
	g, buffers, err := w.team()
	if g == nil {
		return err
	}
	n := 1 + w.IntN(slices.MinFunc(buffers, func(a, b *modelled) int { return a.Len() - b.Len() }).Len())
	var each []devmgr.Buffer[uint32]
	var models [][]uint32
	for _, b := range buffers {
		at := w.IntN(b.Len() - n + 1)
		each, models = append(each, b.Slice(at, at+n)), append(models, b.want[at:at+n])
	}
	op := group.Op(w.IntN(3))
	step := func(g *group.Group) error { return group.AllReduce(g, op, each) }
	return unlessShort(w.perhapsReplayed(g, step), func() {
		for i, v := range models[0] {
			for _, other := range models[1:] {
				x := other[i]
				v = [...]uint32{group.OpSum: v + x, group.OpMin: min(v, x), group.OpMax: max(v, x)}[op]
			}
			for _, model := range models {
				model[i] = v
			}
		}
	})
}

// exchange makes an array, and frees it with the work still queued. Each buffer is left starting with the array's dot
// product, followed by as much of its part as fits.
func (w *stressWorker) exchange() (err error) {
	g, buffers, err := w.team()
	if g == nil {
		return err
	}
	l := group.Layout{Planes: 1 + w.IntN(6), PlaneLen: 1 + w.IntN(1<<w.IntN(12)), Ghosts: w.IntN(3), Periodic: true}
	a, err := group.NewArray[uint32](g, l)
	if err != nil {
		return unlessShort(err, func() {})
	}
	defer func() { err = errors.Join(err, a.Free()) }()
	values, dot := make([]uint32, l.Planes*l.PlaneLen), uint32(0)
	for i := range values {
		values[i] = w.Uint32()
		dot += values[i] * values[i]
	}
	var each []devmgr.Buffer[uint32]
	for _, b := range buffers {
		each = append(each, b.Slice(0, 1))
	}
	fits := func(i int) int { return min(buffers[i].Len()-1, a.Part(i).Len()) }
	if err := group.Upload(g, a, values); err != nil {
		return err
	}
	return unlessShort(w.perhapsReplayed(g, func(g *group.Group) error {
		if err := group.ExchangeDuring(g, a, func() error { return group.Dot(g, each, a, a) }); err != nil {
			return err
		}
		return errors.Join(group.Exchange(g, a), g.Each(func(i int, q *devmgr.Queue) error {
			return devmgr.Copy(q, buffers[i].Slice(1, 1+fits(i)), a.Part(i).Slice(0, fits(i)))
		}))
	}), func() {
		for i, b := range buffers {
			lo, _ := a.Range(i)
			b.want[0] = dot
			for j := range fits(i) {
				b.want[1+j] = values[((lo+l.Ghosts*(l.Planes-1))*l.PlaneLen+j)%len(values)]
			}
		}
	})
}
