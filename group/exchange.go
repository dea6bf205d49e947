package group

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
)

const callExchange = "group.Exchange"

// Exchange fills the ghosts of every part with the planes that lie there. A queue waits only for those of its own card,
// and of the parts that it exchanges planes with.
func Exchange[T any](g *Group, a *Array[T]) error {
	defer g.region(callExchange).End()
	err := a.check(g)
	if err == nil {
		err = errors.Join(a.startExchange(g, g.queues), a.awaitExchange(g, g.queues))
	}
	return g.conclude(callExchange, err)
}

// ExchangeDuring is Exchange on queues of its own, while the group's queues run what work submits to them. That work
// must not touch the ghosts, nor write the planes that are copied to them. Work submitted after the call sees the new
// ghosts, even if work returns an error.
func ExchangeDuring[T any](g *Group, a *Array[T], work func() error) (err error) {
	const call = "group.ExchangeDuring"
	if err := a.check(g); err != nil {
		return g.conclude(call, err)
	}
	if work == nil {
		return wrap(call, errNilFunction)
	}
	sides := append(make([]*devmgr.Queue, 0, usualSize), g.queues...)
	for i, q := range g.queues {
		if len(a.duties[i].parts) != 0 {
			if sides[i], err = hooks.Side(q); err != nil {
				return g.conclude(call, err)
			}
		}
	}
	defer func() { err = errors.Join(err, g.conclude(call, a.awaitExchange(g, sides))) }()
	region := g.region(call)
	err = a.startExchange(g, sides)
	if region.End(); err != nil {
		return g.conclude(call, err)
	}
	return work()
}

// startExchange has a queue of each device do its duty, once the group's queues are done with the parts concerned.
//
// All the events are recorded before any queue waits. Otherwise each would also stand for the waits before it, and the
// devices would go one by one.
func (a *Array[T]) startExchange(g *Group, workers []*devmgr.Queue) (err error) {
	ready := append(make([]devmgr.Event, 0, usualSize), make([]devmgr.Event, len(workers))...)
	for i, d := range a.duties {
		for _, part := range d.parts {
			if err == nil && ready[part] == (devmgr.Event{}) && workers[i] != g.queues[part] {
				ready[part], err = g.queues[part].Record()
			}
		}
	}
	for i := 0; i < len(workers) && err == nil; i++ {
		err = a.duties[i].do(workers[i], ready)
	}
	return err
}

func (d *duty[T]) do(q *devmgr.Queue, ready []devmgr.Event) (err error) {
	for i := 0; i < len(d.parts) && err == nil; i++ {
		err = q.Wait(ready[d.parts[i]])
	}
	for i := 0; i < len(d.batches) && err == nil; i++ {
		err = d.mover.Move(q, &d.batches[i])
	}
	for i := 0; i < len(d.copies) && err == nil; i++ {
		err = devmgr.Copy(q, d.copies[i].dst, d.copies[i].src)
	}
	return err
}

// awaitExchange holds each of the group's queues until its ghosts have been written and its planes have been read.
func (a *Array[T]) awaitExchange(g *Group, workers []*devmgr.Queue) (err error) {
	done := append(make([]devmgr.Event, 0, usualSize), make([]devmgr.Event, len(workers))...)
	for i := 0; i < len(workers) && err == nil; i++ {
		if len(a.duties[i].parts) != 0 {
			done[i], err = workers[i].Record()
		}
	}
	for i, d := range a.duties {
		for j := 0; j < len(d.parts) && err == nil; j++ {
			err = g.queues[d.parts[j]].Wait(done[i])
		}
	}
	return err
}
