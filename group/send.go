package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

var callSend builtin.Call = "group.Send"

// Send delivers in the order of the sending parts, and within each in the order of its elements.
//
// Src[i] has an element for each of device i's destinations. Dst[i] has room for at least [Routing.Arrivals], and the
// rest of it is left alone. They do not overlap. Send works in the queues' order while the caller goes on, and may be
// captured. A call that is refused changes nothing. In a World it does not wait to hear whether other ranks refuse it,
// so if only some do, every rank's queues fail with the cause.
func Send[T any](g *Group, r *Routing, dst, src []devmgr.Buffer[T]) error {
	defer g.region(callSend).End()
	err := checkSend(g, r, dst, src)
	if err == nil {
		s := sending{Routing: r, size: sizeOf[T]()}
		for i := range dst {
			s.dst, s.src = append(s.dst, devmgr.Cast[byte](dst[i])), append(s.src, devmgr.Cast[byte](src[i]))
		}
		err = s.run(g)
	}
	return g.conclude(callSend, err)
}

func checkSend[T any](g *Group, r *Routing, dst, src []devmgr.Buffer[T]) error {
	if err := r.check(g); err != nil {
		return err
	}
	if err := cmp.Or(checkOwn(g, src, "source"), checkOwn(g, dst, "destination")); err != nil {
		return err
	}
	for i := range dst {
		switch err := builtin.CheckWritable(g.device(i), dst[i], dst[i].Len()); {
		case err != nil:
			return fmt.Errorf("the destination: buffer %d: %w", i, err)
		case src[i].Len() != r.lengths[i]:
			return errclass.Invalidf("source %d has %d elements, and the routing is for %d", i, src[i].Len(), r.lengths[i])
		case dst[i].Len() < r.Arrivals(i):
			return errclass.Invalidf("destination %d has %d elements, and %d arrive there", i, dst[i].Len(), r.Arrivals(i))
		case engine.Of(dst[i].Slice(0, r.Arrivals(i))).Overlaps(engine.Of(src[i])):
			return errclass.Invalidf("source %d and its destination overlap", i)
		}
	}
	return nil
}

// sending is one call of Send. Each device gathers what stays on it straight into its destination, and packs what
// leaves for the transport.
type sending struct {
	*Routing
	size             int // of an element
	dst, src, packed Buffers[byte]
}

func (s *sending) run(g *Group) (err error) {
	// All the memory and kernels come first, so that a lack of them changes nothing.
	if s.packed, err = allocEach(g, devmgr.Alloc[byte], func(i int) int { return s.leaving(i) * s.size }); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.packed.Free()) }()
	parcels, staying := s.parcels(g)
	packs, stays := make([]builtin.Gather, len(s.src)), make([]builtin.Gather, len(s.src))
	for i := range s.src {
		if packs[i], err = s.gather(i, s.packed[i], 0); err != nil {
			return err
		}
		if stays[i], err = s.gather(i, staying[i], s.leaving(i)); err != nil {
			return err
		}
	}
	var detail string
	if g.world != nil {
		detail = fmt.Sprintf("of elements of %d bytes, by routing %08x", s.size, s.digest)
	}
	t, err := newTransport(g, callSend, detail, parcels)
	defer func() { err = errors.Join(err, t.free()) }()
	if err == nil {
		err = launchEach(g, packs)
	}
	if err == nil {
		err = t.run(g, &callSend)
	}
	if err != nil {
		return err
	}
	return g.failHalfDone(launchEach(g, stays))
}

func launchEach(g *Group, gathers []builtin.Gather) (err error) {
	for i := 0; i < len(gathers) && err == nil; i++ {
		if gathers[i] != (builtin.Gather{}) {
			err = gathers[i].Launch(g.queues[i])
		}
	}
	return err
}

// leaving counts the elements that go from device i to other parts.
func (s *sending) leaving(i int) (n int) {
	own := s.first + i
	for to := range s.parts {
		n += s.between(own, to)
	}
	return n - s.between(own, own)
}

// gather fills dst with device i's elements, from a place in their order on. It is the zero Gather if dst is empty.
func (s *sending) gather(i int, dst builtin.Bytes, from int) (builtin.Gather, error) {
	if dst.Len() == 0 {
		return builtin.Gather{}, nil
	}
	indices := s.orders[i].Slice(from*builtin.IndexSize(s.lengths[i]), s.orders[i].Len())
	return builtin.NewGather(s.devices[i], &callSend, s.size, dst, s.src[i], indices)
}

// parcels lists what travels to or from this rank's parts, and gives the places of the elements that stay on each.
func (s *sending) parcels(g *Group) (parcels []parcel, staying Buffers[byte]) {
	room, packed := slices.Clone(s.dst), slices.Clone(s.packed)
	staying = make(Buffers[byte], len(room))
	take := func(each Buffers[byte], part, n int) (taken builtin.Bytes) {
		if i, own := g.local(part); own {
			taken, each[i] = each[i].Slice(0, n*s.size), each[i].Slice(n*s.size, each[i].Len())
		}
		return taken
	}
	for from := range s.parts {
		i, leaves := g.local(from)
		// Another rank's part matters only for what it sends here. Either way the order is that of builtin.ClassOf.
		first, count := s.first, len(room)
		if leaves {
			first, count = from+1, s.parts
		}
		for step := range count {
			to := (first + step) % s.parts
			switch n := s.between(from, to); {
			case n == 0:
			case to == from:
				staying[i] = take(room, to, n)
			default:
				parcels = append(parcels, parcel{to: to, from: from, dst: take(room, to, n), src: take(packed, from, n)})
			}
		}
	}
	return parcels, staying
}
