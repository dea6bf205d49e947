package engine

import (
	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/timeline"
)

// Copy copies a box from the start of one view to the start of another, each of which holds it.
func (q *Queue) Copy(dst, src View, box backend.Box) error {
	if geometry.Volume(box) == 0 {
		return nil
	}
	plan, err := q.planCopy(dst, src, box)
	if err != nil {
		return err
	}
	if !plan.isStaged() {
		return q.copyDirectly(&plan)
	}
	c := NewCopier()
	defer c.Close()
	if err := c.add(q, &plan); err != nil {
		return err
	}
	if err := c.Reserve(); err != nil {
		return err
	}
	return c.copyStaged(q, &plan)
}

func (q *Queue) copyDirectly(p *copyPlan) error {
	c := copyCommand(Operand{View: p.dst}, Operand{View: p.src}, p.box)
	c.between = p.between
	return submitOnce(q.sink, c)
}

// maxLegs is the hops of the longest copy: out of one device, across the host, and into another.
const maxLegs = 3

// copyPlan is how one copy will travel.
type copyPlan struct {
	dst, src View
	box      backend.Box
	between  timeline.Pair // labels a copy between the memories of two devices
	// The first legCount of the legs are the hops that each piece makes. With none, the copy is one command on the
	// caller's queue.
	legs     [maxLegs]leg
	legCount int
}

// leg is one hop of a staged copy.
type leg struct {
	mover *Device // whose queue makes the hop; nil for the CPU
	into  *Device // whose pinned memory it lands in; nil for the last leg, which lands in the destination
}

func (p *copyPlan) isStaged() bool { return p.legCount != 0 }

// planCopy refuses a copy that q cannot make. It blocks only to try the route between two devices for the first time.
func (q *Queue) planCopy(dst, src View, box backend.Box) (p copyPlan, err error) {
	p = copyPlan{dst: dst, src: src, box: box}
	d, from, to := q.device, src.Device(), dst.Device()
	switch {
	case to != d && from != d:
		return p, errclass.Invalidf("the buffers are on %s and %s; use a queue of one of those", to, from)
	case dst.handle == src.handle &&
		geometry.ExtentOf(dst.Offset(), box, box.Dst).Overlaps(geometry.ExtentOf(src.Offset(), box, box.Src)):
		return p, errclass.Invalidf("the source and the destination overlap")
	}
	direct := true
	switch dstPinned, srcPinned := dst.IsPinned(), src.IsPinned(); {
	case dstPinned && srcPinned:
	case dstPinned || srcPinned:
		direct = d.reaches(dst) && d.reaches(src)
	case dst.handle == src.handle:
		direct = box.Dst == box.Src || !d.Plan.Info.OpaqueMemory
	case from != to:
		var route Route
		route, err = from.RouteTo(to)
		direct, p.between = route != RouteStaged, timeline.Pair{From: from.Index, To: to.Index}
	}
	if !direct {
		p.addLegs(from, to)
	}
	return p, err
}

func (p *copyPlan) addLegs(from, to *Device) {
	legs := p.legs[:0]
	if !p.src.IsPinned() {
		legs = append(legs, leg{mover: from, into: from})
	}
	if !to.Driver.SharesEvents(from.Driver) {
		legs = append(legs, leg{into: to})
	}
	if !p.dst.IsPinned() {
		legs = append(legs, leg{mover: to})
	}
	legs[len(legs)-1].into, p.legCount = nil, len(legs)
}

// reaches reports whether the device's queues can copy to and from a buffer without peer access.
func (d *Device) reaches(v View) bool {
	if v.IsPinned() {
		return d.Driver.SharesEvents(v.Device().Driver)
	}
	return d.Driver.SharesMemory(v.Device().Driver)
}
