package group

import (
	"cmp"
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
)

const callExchange = "group.Exchange"

// Exchange fills the ghosts of every part with the planes that lie there. A queue waits only for those of its own card,
// and of the parts that it exchanges planes with.
func Exchange[T any](g *Group, a *Array[T]) error {
	defer g.region(callExchange).End()
	err := a.check(g)
	if err == nil {
		err = a.startExchange(g, g.queues)
	}
	if err == nil {
		err = a.awaitGhosts(g, g.queues)
	}
	return g.conclude(callExchange, err)
}

// ExchangeDuring is Exchange on queues of its own, while the group's queues run what work submits to them. That work
// runs beside the copies unless it touches the ghosts, or writes the planes that are copied to them: then it waits for
// them. Work submitted after the call sees the new ghosts, even if work returns an error.
func ExchangeDuring[T any](g *Group, a *Array[T], work func() error) (err error) {
	const call = "group.ExchangeDuring"
	if err := a.check(g); err != nil {
		return g.conclude(call, err)
	}
	if work == nil {
		return wrap(call, errNilFunction)
	}
	sides := append(make([]*devmgr.Queue, 0, usualSize), g.queues...)
	for i := range sides {
		if len(a.duties[i].parts) != 0 {
			if sides[i], err = g.side(i); err != nil {
				return g.conclude(call, err)
			}
		}
	}
	region := g.region(call)
	err = a.startExchange(g, sides)
	if region.End(); err != nil {
		return g.conclude(call, err)
	}
	defer func() { err = errors.Join(err, g.conclude(call, a.awaitGhosts(g, sides))) }()
	return work()
}

func (g *Group) side(i int) (*devmgr.Queue, error) {
	if g.sides[i].Load() == nil {
		core, err := g.cores[i].Side()
		if err != nil {
			return nil, named(g.queues[i], "NewQueue", err)
		}
		g.sides[i].Store(engine.With(g.queues[i], core))
	}
	return g.sides[i].Load(), nil
}

// startExchange has a queue of each device do its duty, once the group's queues are done with the parts concerned.
func (a *Array[T]) startExchange(g *Group, workers []*devmgr.Queue) (err error) {
	c := newCopies[T]()
	defer c.Close()
	for i := range a.duties {
		for _, m := range a.duties[i].copies {
			err = cmp.Or(err, c.add(workers[i], m.dst, m.src))
		}
	}
	if err == nil {
		err = c.begin(g)
	}
	if err == nil {
		err = a.link(workers, g.queues, func(d *duty[T]) []int { return d.parts })
	}
	for i := 0; i < len(workers) && err == nil; i++ {
		err = g.failHalfDone(a.duties[i].do(workers[i], c))
	}
	return err
}

// link holds each device's queue among waiters until those of some parts among awaited are through. The ordering of
// buffers would keep the array right without it, but a group's calls also follow what it cannot see, such as the work
// that the owner of an adopted queue submits.
//
// All the events are recorded before any queue waits. Otherwise each would also stand for the waits before it, and the
// devices would go one by one.
func (a *Array[T]) link(waiters, awaited []*devmgr.Queue, parts func(*duty[T]) []int) (err error) {
	events := append(make([]devmgr.Event, 0, usualSize), make([]devmgr.Event, len(awaited))...)
	for i := range a.duties {
		for _, part := range parts(&a.duties[i]) {
			if err == nil && events[part] == (devmgr.Event{}) && waiters[i] != awaited[part] {
				events[part], err = awaited[part].Record()
			}
		}
	}
	for i := range a.duties {
		for _, part := range parts(&a.duties[i]) {
			if err == nil {
				err = waiters[i].Wait(events[part])
			}
		}
	}
	return err
}

// awaitGhosts holds each of the group's queues until its ghosts have been written, so that its Sync takes them in.
func (a *Array[T]) awaitGhosts(g *Group, workers []*devmgr.Queue) error {
	return a.link(g.queues, workers, func(d *duty[T]) []int { return d.fillers })
}

func (d *duty[T]) do(q *devmgr.Queue, c copies[T]) (err error) {
	for i := 0; i < len(d.batches) && err == nil; i++ {
		err = d.mover.Move(q, &d.batches[i])
	}
	for i := 0; i < len(d.copies) && err == nil; i++ {
		err = c.copy(q, d.copies[i].dst, d.copies[i].src)
	}
	return err
}
