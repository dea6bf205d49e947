package group

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

var callSend builtin.Call = "group.Send"

// Send copies each element of src to the part that the routing names for it. Elements arrive in the order of the
// sending parts, and within each part in their own order.
//
// Src[i] has an element for each destination that NewRouting was given for device i. Dst[i] has room for at least
// [Routing.Arrivals], and the rest of it is left alone. They do not overlap. Send works in the queues' order while the
// caller goes on, and may be captured.
//
// A call that any rank refuses changes nothing on any, and the group goes on working. A rank that refuses returns the
// error. Since Send waits for no other rank, the rest have it from their next [Group.Sync], NewRouting or Download.
// Until then no Send delivers, and devmgr's Download and Host give that error too. To recover, every rank makes the same
// calls whatever they return, and then calls Sync.
func Send[T any](g *Group, r *Routing, dst, src []devmgr.Buffer[T]) error {
	defer g.region(callSend).End()
	if err := g.check(); err != nil {
		return g.conclude(callSend, err)
	}
	if r != nil {
		r.mu.RLock()
		defer r.mu.RUnlock()
	}
	s := sending{Routing: r, size: max(sizeOf[T](), 1)}
	if g.world != nil {
		s.vote, s.detail = &vote{world: g.world}, fmt.Sprintf("of elements of %d bytes", s.size)
		if r != nil {
			s.detail += ", by " + r.name
		}
	}
	err := checkSend(g, r, dst, src)
	if err == nil {
		s.launches = make([]launches, len(r.bundles))
		for k, b := range r.bundles {
			for i := b.lo; i < b.hi; i++ {
				s.launches[k].deliver.Dst[i-b.lo] = devmgr.Cast[byte](dst[i].Slice(0, r.Arrivals(i)))
				s.launches[k].deliver.Src[i-b.lo] = devmgr.Cast[byte](src[i])
			}
		}
		err = s.run(g)
	}
	if err != nil && g.world != nil {
		err = s.vote.refuse(g, messaging{call: &callSend, detail: s.detail}, err)
	}
	return g.conclude(callSend, err)
}

func checkSend[T any](g *Group, r *Routing, dst, src []devmgr.Buffer[T]) error {
	if err := cmp.Or(r.check(g), checkOwn(g, src, "source"), checkOwn(g, dst, "destination")); err != nil {
		return err
	}
	for i, d := range r.devices {
		switch err := builtin.CheckWritable(d.Device, dst[i], dst[i].Len()); {
		case err != nil:
			return fmt.Errorf("the destination: buffer %d: %w", i, err)
		case src[i].Len() != d.sources:
			return errclass.Invalidf("source %d has %d elements, and the routing is for %d", i, src[i].Len(), d.sources)
		case dst[i].Len() < d.arrivals:
			return errclass.Invalidf("destination %d has %d elements, and %d arrive there", i, dst[i].Len(), d.arrivals)
		case engine.Of(dst[i].Slice(0, d.arrivals)).Overlaps(engine.Of(src[i])):
			return errclass.Invalidf("source %d and its destination overlap", i)
		}
	}
	return nil
}

// sending is one call of Send. Each bundle packs what leaves it, a transport carries that to the inboxes of the others,
// and a last launch fills the bundle's destinations from its sources and its inboxes. Nothing else writes to them, so
// one word can call the whole of it off. Within one card, that launch is all there is.
type sending struct {
	*Routing
	size     int        // of an element
	launches []launches // for each bundle
	// These are set only in a world.
	vote   *vote
	detail string
}

// launches are a bundle's, before the transport and after it. They own their scratch memory.
type launches struct{ pack, deliver builtin.Delivery }

func (e *launches) packed() builtin.Bytes { return e.pack.Dst[0] }

func (s *sending) run(g *Group) (err error) {
	var t *transport
	defer func() {
		for k := range s.launches {
			e := &s.launches[k]
			err = errors.Join(err, e.packed().Free(), Buffers[byte](e.deliver.Inbox[:]).Free(), e.deliver.Refused.Free())
		}
		err = errors.Join(err, t.free())
	}()
	// All the memory and kernels come first, so that a lack of them changes nothing.
	for k := 0; k < len(s.launches) && err == nil; k++ {
		err = s.prepare(g, s.bundles[k], &s.launches[k])
	}
	if err == nil && (g.world != nil || len(s.flows) != 0) {
		t, err = newTransport(g, callSend, s.detail, s.parcels(g))
		t.vote = s.vote
	}
	for k := 0; k < len(s.launches) && err == nil; k++ {
		if err = s.bundles[k].join(g); err == nil {
			err = s.launches[k].pack.Launch(g.queues[s.bundles[k].lo])
		}
	}
	if err == nil && t != nil {
		err = t.run(g, &callSend)
	}
	if err != nil {
		return err
	}
	for k := 0; k < len(s.launches) && err == nil; k++ {
		if err = s.launches[k].deliver.Launch(g.queues[s.bundles[k].lo]); err == nil {
			err = s.bundles[k].fork(g)
		}
	}
	return g.failHalfDone(err)
}

func (s *sending) prepare(g *Group, b *bundle, e *launches) (err error) {
	q := g.queues[b.lo]
	if err := g.cores[b.lo].CheckCommand(); err != nil {
		return err
	}
	e.pack.Src, e.pack.Order = e.deliver.Src, b.order
	e.pack.Shares[0] = builtin.Share{Own: int64(b.leaving), Ordered: int64(b.staying)}
	e.deliver.Shares, e.deliver.Order = b.shares, b.order
	e.pack.Dst[0], err = devmgr.Alloc[byte](q, b.leaving*s.size)
	for i := b.lo; i < b.hi && err == nil; i++ {
		e.deliver.Inbox[i-b.lo], err = devmgr.Alloc[byte](g.queues[i], s.devices[i].incoming*s.size)
	}
	if err == nil && g.world != nil {
		e.deliver.Refused, err = devmgr.Alloc[int32](q, 1)
	}
	if err != nil {
		return err
	}
	return cmp.Or(e.pack.Prepare(q.Device(), &callSend, s.size), e.deliver.Prepare(q.Device(), &callSend, s.size))
}

// parcels lists what travels to or from this rank's bundles.
func (s *sending) parcels(g *Group) (parcels []parcel) {
	for _, f := range s.flows {
		p := parcel{to: f.to, from: f.from}
		if i, leaves := g.local(f.from); leaves {
			p.src = s.launches[s.devices[i].bundle.number].packed().Slice(f.sentAt*s.size, (f.sentAt+f.count)*s.size)
		}
		if i, arrives := g.local(f.to); arrives {
			b := s.devices[i].bundle
			p.dst = s.launches[b.number].deliver.Inbox[i-b.lo].Slice(f.receivedAt*s.size, (f.receivedAt+f.count)*s.size)
		}
		parcels = append(parcels, p)
	}
	for k, b := range s.bundles {
		parcels = append(parcels, parcel{
			to: s.first + b.lo, from: fromRanks, dst: devmgr.Cast[byte](s.launches[k].deliver.Refused),
		})
	}
	return parcels
}
