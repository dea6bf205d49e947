package group

import (
	"errors"
	"sort"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
)

var callExchange, callExchangeDuring builtin.Call = "group.Exchange", "group.ExchangeDuring"

// Exchange fills the ghosts of every part with the planes that lie there. A queue waits only for those of its own card,
// and of the parts that it exchanges planes with.
func Exchange[T any](g *Group, a *Array[T]) error {
	defer g.region(callExchange).End()
	err := a.check(g)
	if err == nil {
		err = a.exchange.run(g, &callExchange)
	}
	return g.concludeCollective(callExchange, err)
}

// ExchangeDuring is Exchange on queues of its own, while the group's queues run what work submits to them. That work
// runs beside the copies unless it touches the ghosts, or writes the planes that are copied to them: then it waits for
// them. Work submitted after the call sees the new ghosts, even if work returns an error.
func ExchangeDuring[T any](g *Group, a *Array[T], work func() error) (err error) {
	call := callExchangeDuring
	if err := a.check(g); err != nil {
		return g.concludeCollective(call, err)
	}
	if work == nil {
		return g.concludeCollective(call, errNilFunction)
	}
	sides := append(make([]*devmgr.Queue, 0, usualSize), g.queues...)
	for i := range sides {
		if len(a.exchange.duties[i].parts) != 0 {
			if sides[i], err = g.side(i); err != nil {
				return g.concludeCollective(call, err)
			}
		}
	}
	region := g.region(call)
	err = a.exchange.start(g, &callExchangeDuring, sides)
	if region.End(); err != nil {
		return g.concludeCollective(call, err)
	}
	defer func() { err = errors.Join(err, g.conclude(call, a.exchange.await(g, sides))) }()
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

// ghostParcels cuts each part's ghosts into runs of planes that lie together in one part, and gives those with an end
// on this rank. Ghosts may reach past thin and empty neighbours, and several times round a periodic array.
func (a *Array[T]) ghostParcels(g *Group) (parcels []parcel) {
	l := a.layout
	planesOf := func(part, from, to int) (b devmgr.Buffer[byte]) {
		if i, own := g.local(part); own {
			b = devmgr.Cast[byte](a.planes(i, from, to))
		}
		return b
	}
	for to := 0; to < len(a.starts)-1 && l.Planes != 0; to++ {
		lo, hi := a.starts[to], a.starts[to+1]
		for _, side := range [][2]int{{lo - l.Ghosts, lo}, {hi, hi + l.Ghosts}} {
			at, end := side[0], side[1]
			if !l.Periodic {
				at, end = max(at, 0), min(end, l.Planes)
			}
			for at < end {
				plane := (at%l.Planes + l.Planes) % l.Planes
				from := sort.SearchInts(a.starts, plane+1) - 1
				n := min(end-at, a.starts[from+1]-plane)
				p := parcel{to: to, from: from, dst: planesOf(to, at, at+n), src: planesOf(from, plane, plane+n)}
				if p.dst.Len()+p.src.Len() != 0 {
					parcels = append(parcels, p)
				}
				at += n
			}
		}
	}
	return parcels
}
