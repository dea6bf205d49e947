package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/job"
)

var callNewRouting builtin.Call = "group.NewRouting"

// A Routing says which part of the whole group each element goes to, or none if that is negative. Making one blocks
// until every part knows how many elements it will get. [Send] does not block, and can use the routing for any arrays
// of those lengths, any number of times.
//
// It may be used with any group that has the same devices in the same order, and from any goroutine.
type Routing struct {
	first, parts int // as Group.Parts gives them
	devices      []routedDevice
	bundles      []*bundle
	// flows are those with an end on this rank, by destination and then by sender.
	flows []flow
	name  string // tells the routing from a world's others, alike on every rank

	// Each Send holds mu for reading, so that Free cannot cut it short. It guards freed.
	mu    sync.RWMutex
	freed bool
}

// routedDevice is what a routing knows of one of this rank's devices.
type routedDevice struct {
	*devmgr.Device
	bundle *bundle
	// These count its elements, those that it gets, and those of them that come from other bundles.
	sources, arrivals, incoming int
}

// bundle is the devices from lo up to hi, which are parts of one card. The queue of the first does the work of them
// all, in as many launches as one device would take. To other bundles they are a single sender.
type bundle struct {
	number int // among the routing's bundles
	lo, hi int
	order  builtin.Bytes // see builtin.Route
	shares [builtin.Fan]builtin.Share
	// These count its elements, those that go to its own parts, and those that go to others.
	sources, staying, leaving int
}

// A bundle's scratch memory comes from the pool of its first part. So parts are bundled only while that pool's limit
// has this many bytes for each element. Beyond that the launches are long enough for their number not to matter.
const limitPerElement = 256

// flow is the elements that go from a bundle to a part of another. Both are numbered as in the whole group, the bundle
// by its first part.
type flow struct {
	from, to, count int
	// These are its places among the sender's leaving elements, and among the receiver's incoming ones.
	sentAt, receivedAt int
}

// NewRouting makes a routing, which the caller frees. Element k of to[i] is the part that element k of device i goes
// to, numbered as by [Group.Parts]. An element that stays names its own part, and one with a negative number is
// dropped.
//
// NewRouting does not keep the buffers. It blocks until the queues have written them, and in a World until every rank
// has called it. A call that one rank refuses is refused on all.
func NewRouting(g *Group, to []devmgr.Buffer[int32]) (*Routing, error) {
	defer g.region(callNewRouting).End()
	err := g.check()
	if err == nil {
		err = g.cores[0].CheckRealCommand()
	}
	if err != nil {
		return nil, g.conclude(callNewRouting, err)
	}
	r := emptyRouting(g, to)
	if err = r.count(g, to); g.world != nil && !errors.Is(err, devmgr.ErrQueueFailed) {
		err = r.tradeFlows(g, err)
	}
	if err != nil {
		return nil, g.conclude(callNewRouting, errors.Join(err, r.release()))
	}
	r.placeFlows(g)
	return r, nil
}

func emptyRouting(g *Group, to Buffers[int32]) *Routing {
	r := &Routing{devices: make([]routedDevice, len(g.queues))}
	r.first, r.parts = g.Parts()
	var b *bundle
	for i := range g.queues {
		n := to.Len(i)
		if b == nil || g.card[i] != g.card[b.lo] || i-b.lo == builtin.Fan ||
			int64(b.sources+n) > g.cores[b.lo].Device().Plan.Memory.Limit/limitPerElement {
			b = &bundle{number: len(r.bundles), lo: i}
			r.bundles = append(r.bundles, b)
		}
		b.hi, b.sources = i+1, b.sources+n
		r.devices[i] = routedDevice{Device: g.device(i), bundle: b, sources: n}
	}
	return r
}

// join has the bundle's first queue follow the work submitted so far to the others.
func (b *bundle) join(g *Group) (err error) {
	for i := b.lo + 1; i < b.hi && err == nil; i++ {
		err = g.queues[b.lo].After(g.queues[i])
	}
	return err
}

// fork is join the other way round.
func (b *bundle) fork(g *Group) (err error) {
	for i := b.lo + 1; i < b.hi && err == nil; i++ {
		err = g.queues[i].After(g.queues[b.lo])
	}
	return err
}

// count orders each bundle's elements, and finds the flows from it. All have their work before the first is waited for.
func (r *Routing) count(g *Group, to []devmgr.Buffer[int32]) (err error) {
	if err := checkOwn(g, to, "destinations"); err != nil {
		return err
	}
	ends := make(Buffers[int64], len(r.bundles))
	defer func() { err = errors.Join(err, ends.Free()) }()
	for k := 0; k < len(ends) && err == nil; k++ {
		ends[k], err = r.sort(g, r.bundles[k], to)
	}
	for k := 0; k < len(ends) && err == nil; k++ {
		if ends[k].Len() != 0 {
			err = r.readFlows(g, r.bundles[k], ends[k], to)
		}
	}
	return err
}

// sort submits a bundle's builtin.Route, unless it has no elements. The caller frees the ends, even after an error.
func (r *Routing) sort(g *Group, b *bundle, to []devmgr.Buffer[int32]) (ends devmgr.Buffer[int64], err error) {
	q, n := g.queues[b.lo], b.sources
	if n == 0 {
		return ends, nil
	}
	if b.order, err = devmgr.Alloc[byte](q, n*builtin.IndexSize(n)); err == nil {
		ends, err = devmgr.Alloc[int64](q, r.parts+1)
	}
	if err == nil {
		err = b.join(g)
	}
	if err != nil {
		return ends, err
	}
	var own [builtin.Fan]devmgr.Buffer[int32]
	copy(own[:], to[b.lo:b.hi])
	return ends, builtin.Route(q, &callNewRouting, b.order, ends, &own, r.first+b.lo)
}

func (r *Routing) readFlows(g *Group, b *bundle, onDevice devmgr.Buffer[int64], to []devmgr.Buffer[int32]) error {
	ends := make([]int64, onDevice.Len())
	if err := devmgr.Download(g.queues[b.lo], ends, onDevice); err != nil {
		return err
	}
	if ends[r.parts] != int64(b.sources) {
		return r.findStray(g, b, to)
	}
	from, start := r.first+b.lo, 0
	for class, end := range ends[:r.parts] {
		count := int(end) - start
		if class < b.hi-b.lo {
			b.shares[class] = builtin.Share{Own: int64(count), Ordered: int64(start)}
			r.devices[b.lo+class].arrivals = count
			b.staying += count
		} else if count != 0 {
			r.flows = append(r.flows, flow{from: from, to: (from + class) % r.parts, count: count, sentAt: b.leaving})
			b.leaving += count
		}
		start = int(end)
	}
	return nil
}

// findStray names a bundle's first destination that is out of range.
func (r *Routing) findStray(g *Group, b *bundle, to []devmgr.Buffer[int32]) error {
	for i := b.lo; i < b.hi; i++ {
		parts := make([]int32, to[i].Len())
		if err := devmgr.Download(g.queues[i], parts, to[i]); err != nil {
			return err
		}
		if at := slices.IndexFunc(parts, func(part int32) bool { return int(part) >= r.parts }); at >= 0 {
			return errclass.Invalidf("element %d of part %d goes to part %d, and the group's last is part %d",
				at, r.first+i, parts[at], r.parts-1)
		}
	}
	return errclass.Invalidf("the destinations changed during the call")
}

// tradeFlows tells other ranks of the flows to their parts, and adds those to this rank's, unless any rank refuses.
func (r *Routing) tradeFlows(g *Group, refusal error) error {
	if refusal = cmp.Or(g.awaitRefusal(), refusal); errors.Is(refusal, devmgr.ErrQueueFailed) {
		return refusal
	}
	var letters []job.Letter
	for _, f := range r.flows {
		if _, own := g.local(f.to); !own {
			numbers := [...]int64{int64(f.from), int64(f.to), int64(f.count)}
			letters = append(letters, job.Letter{Rank: int64(g.world.rankOf(f.to)), Numbers: numbers})
		}
	}
	err := g.block(job.Call{Name: string(callNewRouting)}, func(t *job.Turn) (err error) {
		if refusal, err = agree(t, refusal); refusal != nil || err != nil {
			return err
		}
		r.name = fmt.Sprintf("routing %d of world %q", g.world.routings.Add(1), g.world.queue)
		letters, err = t.Deliver(letters)
		for _, l := range letters {
			r.flows = append(r.flows, flow{from: int(l.Numbers[0]), to: int(l.Numbers[1]), count: int(l.Numbers[2])})
		}
		return err
	})
	return cmp.Or(err, refusal)
}

// placeFlows lays out what arrives at each device.
func (r *Routing) placeFlows(g *Group) {
	slices.SortFunc(r.flows, func(a, b flow) int { return cmp.Or(a.to-b.to, a.from-b.from) })
	for k, f := range r.flows {
		i, arrives := g.local(f.to)
		if !arrives {
			continue
		}
		d := &r.devices[i]
		r.flows[k].receivedAt = d.incoming
		d.incoming += f.count
		d.arrivals += f.count
		if f.from < f.to {
			d.bundle.shares[i-d.bundle.lo].Earlier += int64(f.count)
		}
	}
}

// Arrivals counts the elements that Send delivers to this rank's device i, those that stay there included. It is 0 if
// there is no such device.
func (r *Routing) Arrivals(i int) int {
	if r == nil || i < 0 || i >= len(r.devices) {
		return 0
	}
	return r.devices[i].arrivals
}

// Free releases the routing's memory. It is safe while sends still use it, and does nothing to a nil routing.
func (r *Routing) Free() error {
	const call = "group.Routing.Free"
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.freed {
		return wrap(call, errRoutingFreed)
	}
	r.freed = true
	return wrap(call, r.release())
}

func (r *Routing) release() (err error) {
	for _, b := range r.bundles {
		err = errors.Join(err, b.order.Free())
	}
	return err
}

var errRoutingFreed = errclass.New(devmgr.ErrFreed, "the routing has been freed")

func (r *Routing) check(g *Group) error {
	switch first, parts := g.Parts(); {
	case r == nil || r.devices == nil:
		return errclass.Invalidf("the routing is nil, or was not made by NewRouting")
	case r.freed:
		return errRoutingFreed
	case first != r.first || parts != r.parts || len(g.queues) != len(r.devices):
		return errclass.Invalidf("the routing was made for a group with other parts")
	}
	for i, d := range r.devices {
		if d.Device != g.device(i) {
			return errclass.Invalidf("part %d of the routing is on %s, and that queue of the group on %s",
				i, d.Device, g.device(i))
		}
	}
	return nil
}
