package devmgr_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
)

var errWrongByte = errors.New("a buffer differs from its model")

// modelled is a buffer and what it should hold once its last queue has run.
type modelled struct {
	devmgr.Buffer[uint32]
	device *stressDevice
	pinned bool
	want   []uint32
	last   *devmgr.Queue
}

// stressWorker does random work on buffers of its own, on queues and pools that it shares with the others. It leaves
// all the ordering to the library.
type stressWorker struct {
	*rand.Rand
	devices []stressDevice
	buffers []*modelled
	// noPinned is for runs that leak, since leaked pinned memory stays mapped.
	noPinned bool

	graph       *devmgr.Graph
	graphUses   []*modelled
	graphEffect func()
}

func newStressWorker(devices []stressDevice, seed, id uint64) *stressWorker {
	return &stressWorker{Rand: rand.New(rand.NewPCG(seed, id)), devices: devices}
}

func (w *stressWorker) run(ctx context.Context, ops uint64) (err error) {
	var actions []func() error
	for _, a := range []struct {
		weight int
		action func() error
	}{
		{36, w.alloc}, {26, w.free}, {16, w.fill}, {24, w.copy}, {6, w.copyBox}, {32, w.launch}, {8, w.upload},
		{14, w.check}, {6, w.wait}, {10, w.stall}, {1, w.capture}, {6, w.replay}, {1, w.trim},
		{6, w.repeat}, {1, w.flood}, {12, w.hurry},
		{24, w.fillForeign}, {24, w.copyForeign}, {4, w.checkExported},
		{6, w.resize}, {2, w.sort}, {2, w.selectSome}, {2, w.maxAbs}, {3, w.send},
		{3, w.scan}, {4, w.allReduce}, {3, w.exchange},
	} {
		actions = append(actions, slices.Repeat([]func() error{a.action}, a.weight)...)
	}
	op := uint64(0)
	stretch := func() (err error) {
		for end := min(ops, op+w.Uint64N(40)); op < end && err == nil; op++ {
			if len(w.buffers) < 2 {
				err = w.alloc()
			} else if err = actions[w.IntN(len(actions))](); err != nil {
				err = fmt.Errorf("operation %d: %w", op, err)
			}
		}
		return err
	}
	for op < ops && err == nil && ctx.Err() == nil {
		if d := &w.devices[w.IntN(len(w.devices))]; w.IntN(2) == 0 {
			err = d.queues[w.IntN(len(d.queues))].Batch(stretch)
		} else {
			err = stretch()
		}
	}
	for _, b := range w.buffers {
		if err == nil {
			err = w.compare(b)
		}
		err = errors.Join(err, b.Free())
	}
	return errors.Join(err, w.graph.Close())
}

func (w *stressWorker) pick() *modelled { return w.buffers[w.IntN(len(w.buffers))] }

// on picks a queue of a device for a use of some buffers.
func (w *stressWorker) on(d *stressDevice, buffers ...*modelled) *devmgr.Queue {
	q := d.queues[w.IntN(len(d.queues))]
	if last := buffers[0].last; w.IntN(2) == 0 && last != nil && last.Device() == d.Device {
		q = last
	}
	for _, b := range buffers {
		b.last = q
	}
	return q
}

// span picks a length that fits both buffers, and a place in each.
func (w *stressWorker) span(a, b *modelled) (inA, inB, n int) {
	if n = min(a.Len(), b.Len()); w.IntN(2) == 0 {
		n = w.IntN(n + 1)
	}
	return w.IntN(a.Len() - n + 1), w.IntN(b.Len() - n + 1), n
}

func (w *stressWorker) alloc() (err error) {
	if len(w.buffers) >= 12 {
		return w.free()
	}
	b := &modelled{device: &w.devices[w.IntN(len(w.devices))], pinned: w.IntN(5) == 0 && !w.noPinned}
	n, take := 1+w.IntN(1<<w.IntN(15)), devmgr.Alloc[uint32]
	if b.pinned {
		take = devmgr.AllocPinned[uint32]
	} else if w.IntN(200) == 0 {
		n = 1 + w.IntN(2<<20)
	}
	if b.Buffer, err = take(b.device.queues[w.IntN(len(b.device.queues))], n); errors.Is(err, devmgr.ErrOutOfMemory) {
		return nil
	} else if err != nil {
		return err
	}
	if w.IntN(10) == 0 {
		return b.Free()
	}
	b.want, w.buffers = make([]uint32, n), append(w.buffers, b)
	return w.fillPart(b, 0, n)
}

func (w *stressWorker) free() error {
	i := w.IntN(len(w.buffers))
	b := w.buffers[i]
	w.buffers = slices.Delete(w.buffers, i, i+1)
	if err := b.Free(); err != nil {
		return err
	}
	if err := devmgr.Fill(b.last, b.Buffer, 0); !errors.Is(err, devmgr.ErrFreed) {
		return errors.Join(errors.New("a freed buffer was not refused as freed"), err)
	}
	return nil
}

func (w *stressWorker) fill() error {
	b := w.pick()
	at, _, n := w.span(b, b)
	return w.fillPart(b, at, n)
}

func (w *stressWorker) fillPart(b *modelled, at, n int) error {
	q := w.on(b.device, b)
	value := w.Uint32()
	for i := range n {
		b.want[at+i] = value
	}
	return devmgr.Fill(q, b.Slice(at, at+n), value)
}

// between picks two buffers and a queue on the device of either. The queue is nil if they are the same.
func (w *stressWorker) between() (dst, src *modelled, q *devmgr.Queue) {
	if dst, src = w.pick(), w.pick(); dst != src {
		q = w.on([]*stressDevice{dst.device, src.device}[w.IntN(2)], dst, src)
	}
	return dst, src, q
}

func (w *stressWorker) copy() error {
	dst, src, q := w.between()
	if q == nil {
		return nil
	}
	to, from, n := w.span(dst, src)
	copy(dst.want[to:to+n], src.want[from:])
	return devmgr.Copy(q, dst.Slice(to, to+n), src.Slice(from, from+n))
}

func (w *stressWorker) copyBox() error {
	dst, src, q := w.between()
	if q == nil {
		return nil
	}
	width := 1 + w.IntN(8)
	dstRow, srcRow := width+w.IntN(8), width+w.IntN(8)
	rows := min(dst.Len()/dstRow, src.Len()/srcRow, 64)
	for row := range rows {
		copy(dst.want[row*dstRow:][:width], src.want[row*srcRow:])
	}
	return devmgr.CopyBox(q, dst.Buffer, src.Buffer, devmgr.Box(width, rows).From(srcRow).To(dstRow))
}

// shift picks two buffers for the kernel, and gives the launch and its effect on the model; or nil if none suit.
func (w *stressWorker) shift() (buffers []*modelled, launch func(*devmgr.Queue) error, effect func()) {
	out := w.pick()
	start := w.IntN(len(w.buffers))
	for i := range w.buffers {
		in := w.buffers[(start+i)%len(w.buffers)]
		if in == out || in.device != out.device || in.pinned || out.pinned {
			continue
		}
		to, from, n := w.span(out, in)
		if n == 0 {
			continue
		}
		by := w.Uint32()
		// Half of the launches are given views, which start anywhere.
		outLo, inLo := to*w.IntN(2), from*w.IntN(2)
		launch = func(q *devmgr.Queue) error {
			return q.Launch(out.device.shift, devmgr.Range(n).Group(64),
				out.Slice(outLo, to+n), uint32(to-outLo), in.Slice(inLo, from+n), uint32(from-inLo), uint32(n), by)
		}
		effect = func() {
			for i, value := range in.want[from : from+n] {
				out.want[to+i] = value + by
			}
		}
		return []*modelled{out, in}, launch, effect
	}
	return nil, nil, nil
}

func (w *stressWorker) launch() error {
	buffers, launch, effect := w.shift()
	if buffers == nil {
		return nil
	}
	q := w.on(buffers[0].device, buffers...)
	effect()
	return launch(q)
}

// repeat makes a batch of a few launches, whose shape comes often enough for it to become a graph.
func (w *stressWorker) repeat() error {
	buffers, launch, effect := w.shift()
	if buffers == nil {
		return nil
	}
	q := w.on(buffers[0].device, buffers...)
	effect()
	return q.Batch(func() error { return errors.Join(launch(q), launch(q), launch(q), launch(q)) })
}

func (w *stressWorker) capture() (err error) {
	buffers, launch, effect := w.shift()
	if buffers == nil {
		return nil
	}
	if err := w.graph.Close(); err != nil {
		return err
	}
	w.graphUses, w.graphEffect = buffers, effect
	w.graph, err = buffers[0].device.queues[0].Capture(launch)
	return err
}

func (w *stressWorker) replay() error {
	if w.graph == nil {
		return nil
	}
	err := w.on(w.graphUses[0].device, w.graphUses...).Replay(w.graph)
	if slices.Contains(w.buffers, w.graphUses[0]) && slices.Contains(w.buffers, w.graphUses[1]) {
		w.graphEffect()
		return err
	} else if !errors.Is(err, devmgr.ErrFreed) {
		return errors.Join(errors.New("a graph whose buffer is freed was not refused"), err)
	}
	return w.capture()
}

func (w *stressWorker) upload() error {
	b := w.pick()
	at, _, n := w.span(b, b)
	values := make([]uint32, n)
	for i, first := 0, w.Uint32(); i < n; i++ {
		values[i] = first + uint32(i)
	}
	copy(b.want[at:], values)
	q := w.on(b.device, b)
	err := devmgr.Upload(q, b.Slice(at, at+n), values)
	clear(values)
	return err
}

func (w *stressWorker) check() error { return w.compare(w.pick()) }

func (w *stressWorker) compare(b *modelled) (err error) {
	var got []uint32
	if b.pinned {
		got, err = b.Host(context.Background())
	} else {
		got = make([]uint32, b.Len())
		err = devmgr.Download(w.on(b.device, b), got, b.Buffer)
	}
	for i := 0; i < len(b.want) && err == nil; i++ {
		if got[i] != b.want[i] {
			err = fmt.Errorf("%w: element %d of %d is %#x, not %#x", errWrongByte, i, b.Len(), got[i], b.want[i])
		}
	}
	return err
}

// wait makes waits that no command needs.
func (w *stressWorker) wait() error {
	event, err := w.pick().last.Record()
	if err != nil {
		return err
	}
	switch w.IntN(4) {
	case 0:
		return event.Sync(context.Background())
	case 1:
		_, err = event.Done()
		return err
	}
	return w.pick().last.Wait(event)
}

func (w *stressWorker) stall() error {
	d := &w.devices[w.IntN(len(w.devices))]
	return d.queues[w.IntN(len(d.queues))].Launch(d.stall, devmgr.Range(1), devmgr.Buffer[uint32]{}, w.Uint32N(30_000))
}

func (w *stressWorker) trim() error {
	if w.IntN(8) != 0 {
		return nil
	}
	return w.pick().device.Trim()
}
