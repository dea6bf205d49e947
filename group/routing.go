package group

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/job"
)

var callNewRouting builtin.Call = "group.NewRouting"

// A Routing says which part of the whole group each element goes to, or none if that is negative. Making one blocks
// for the counts; Send does not block, and can use it for any arrays, any number of times.
//
// It may be used with any group that has the same devices in the same order, and from any goroutine.
type Routing struct {
	devices      []*devmgr.Device
	first, parts int // as Group.Parts gives them
	// counts has a row for each sending part of the whole group, and in that a count for each receiving part.
	counts  []int64
	lengths []int // of each device's source
	// orders has the indices of each device's elements, sorted by their builtin.ClassOf.
	orders Buffers[byte]
	digest uint32 // of counts, by which ranks tell routings apart
	freed  atomic.Bool
}

// NewRouting takes the destinations of each device's elements, numbered as by [Group.Parts]. It does not keep them. It
// blocks until the queues have produced them, and in a World until every rank has called it; a call that one rank
// refuses is refused on all. The caller frees the routing.
func NewRouting(g *Group, to []devmgr.Buffer[int32]) (*Routing, error) {
	defer g.region(callNewRouting).End()
	err := g.check()
	if err == nil {
		err = g.cores[0].CheckRealCommand()
	}
	if err != nil {
		return nil, g.conclude(callNewRouting, err)
	}
	r := &Routing{lengths: make([]int, len(g.queues)), orders: make(Buffers[byte], len(g.queues))}
	r.first, r.parts = g.Parts()
	r.counts = make([]int64, r.parts*r.parts)
	for i := range g.queues {
		r.devices = append(r.devices, g.device(i))
	}
	if err = r.count(g, to); g.world != nil && !errors.Is(err, devmgr.ErrQueueFailed) {
		err = r.shareCounts(g, err)
	}
	if err != nil {
		return nil, g.conclude(callNewRouting, errors.Join(err, r.orders.Free()))
	}
	r.digest = crc32.ChecksumIEEE(bytesOf(r.counts))
	return r, nil
}

// count fills in this rank's orders and rows. Every device has its work before the first is waited for.
func (r *Routing) count(g *Group, to []devmgr.Buffer[int32]) (err error) {
	if err := checkOwn(g, to, "destinations"); err != nil {
		return err
	}
	starts, err := allocEach(g, devmgr.Alloc[int64], func(int) int { return r.parts + 2 })
	defer func() { err = errors.Join(err, starts.Free()) }()
	for i := 0; i < len(to) && err == nil; i++ {
		n := to[i].Len()
		r.lengths[i] = n
		if r.orders[i], err = devmgr.Alloc[byte](g.queues[i], n*builtin.IndexSize(n)); err == nil && n != 0 {
			err = builtin.Route(g.queues[i], &callNewRouting, r.orders[i], starts[i], to[i], r.first+i)
		}
	}
	for i := 0; i < len(to) && err == nil; i++ {
		if to[i].Len() != 0 {
			err = r.readRow(g.queues[i], i, starts[i], to[i])
		}
	}
	return err
}

func (r *Routing) readRow(q *devmgr.Queue, i int, onDevice devmgr.Buffer[int64], to devmgr.Buffer[int32]) error {
	own, starts := r.first+i, make([]int64, onDevice.Len())
	if err := devmgr.Download(q, starts, onDevice); err != nil {
		return err
	}
	if starts[r.parts+1] != int64(to.Len()) {
		parts := make([]int32, to.Len())
		if err := devmgr.Download(q, parts, to); err != nil {
			return err
		}
		at := max(0, slices.IndexFunc(parts, func(part int32) bool { return int(part) >= r.parts }))
		return errclass.Invalidf("element %d of part %d goes to part %d, and the group has %d parts",
			at, own, parts[at], r.parts)
	}
	for part := range r.parts {
		class := builtin.ClassOf(part, own, r.parts)
		r.counts[own*r.parts+part] = starts[class+1] - starts[class]
	}
	return nil
}

// refusalClasses are those that one rank's refusal keeps on the others. The last stands for any other.
var refusalClasses = []error{devmgr.ErrOutOfMemory, devmgr.ErrFreed, devmgr.ErrClosed, devmgr.ErrInvalid}

// shareCounts gives every rank the rows of the others, or else the refusal of the first that has one.
func (r *Routing) shareCounts(g *Group, refusal error) error {
	var own []byte // the class of the refusal, and then its text
	if refusal != nil {
		class := slices.IndexFunc(refusalClasses, func(class error) bool {
			return errors.Is(refusal, class) || errors.Is(class, devmgr.ErrInvalid)
		})
		own = append([]byte{byte(class)}, refusal.Error()...)
	}
	err := g.block(job.Call{Name: string(callNewRouting)}, func(t *job.Turn) error {
		lengths, err := t.Gather(len(own))
		if err != nil {
			return err
		}
		refuser := slices.IndexFunc(lengths, func(n int) bool { return n != 0 })
		if refuser < 0 {
			return t.Share(bytesOf(r.counts), func(rank int) int { return 8 * r.parts * g.world.firstParts[rank] })
		}
		text := make([]byte, lengths[refuser])
		copy(text, own)
		err = t.Share(text, func(rank int) int { return min(max(rank-refuser, 0), 1) * len(text) })
		if err == nil && refusal == nil {
			refusal = errclass.New(refusalClasses[text[0]], fmt.Sprintf("on rank %d: %s", refuser, text[1:]))
		}
		return err
	})
	return cmp.Or(err, refusal)
}

// checkOwn refuses buffers that are not one on each device, in its own memory.
func checkOwn[T any](g *Group, each []devmgr.Buffer[T], what string) error {
	if len(each) != len(g.queues) {
		return errclass.Invalidf("the %s: there are %d buffers for %d devices", what, len(each), len(g.queues))
	}
	for i, b := range each {
		if d := b.Device(); d != nil && d != g.device(i) {
			return errclass.Invalidf("the %s: buffer %d is on %s, and must be on %s", what, i, d, g.device(i))
		}
		if err := builtin.Check(g.device(i), b, b.Len()); err != nil {
			return fmt.Errorf("the %s: buffer %d: %w", what, i, err)
		}
	}
	return nil
}

// between counts the elements that go from one part of the whole group to another.
func (r *Routing) between(from, to int) int { return int(r.counts[from*r.parts+to]) }

// Arrivals counts the elements that Send delivers to this rank's device i, those that stay there included. It is 0 if
// there is no such device.
func (r *Routing) Arrivals(i int) (n int) {
	if r == nil || i < 0 || i >= len(r.devices) {
		return 0
	}
	for from := range r.parts {
		n += r.between(from, r.first+i)
	}
	return n
}

// Free releases the routing's memory. It is safe while sends still use it, and does nothing to a nil routing.
func (r *Routing) Free() error {
	const call = "group.Routing.Free"
	if r == nil {
		return nil
	}
	if r.freed.Swap(true) {
		return wrap(call, errRoutingFreed)
	}
	return wrap(call, r.orders.Free())
}

var errRoutingFreed = errclass.New(devmgr.ErrFreed, "the routing has been freed")

func (r *Routing) check(g *Group) error {
	first, parts := g.Parts()
	switch err := g.check(); {
	case err != nil:
		return err
	case r == nil || r.devices == nil:
		return errclass.Invalidf("the routing is nil, or was not made by NewRouting")
	case r.freed.Load():
		return errRoutingFreed
	case first != r.first || parts != r.parts || len(g.queues) != len(r.devices):
		return errclass.Invalidf("the routing was made for a group with other parts")
	}
	for i, d := range r.devices {
		if d != g.device(i) {
			return errclass.Invalidf("part %d of the routing is on %s, and that queue of the group on %s", i, d, g.device(i))
		}
	}
	return nil
}
