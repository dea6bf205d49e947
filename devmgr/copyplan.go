package devmgr

import (
	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/timeline"
)

// maxLegs is the hops of the longest copy: out of one device, across the host, and into another.
const maxLegs = 3

// copyPlan is how one copy will travel. Making it neither allocates, blocks nor calls the driver.
type copyPlan struct {
	dst, src rawBuffer
	box      backend.Box
	between  timeline.Pair // labels a copy between the memories of two devices
	// The first staged of the legs are the hops that each piece makes. With none, the copy is one command on the
	// caller's queue.
	legs   [maxLegs]leg
	staged int
}

// leg is one hop of a staged copy.
type leg struct {
	mover *Device // whose queue makes the hop; nil for the CPU
	into  *Device // whose pinned memory it lands in; nil for the last leg, which lands in the destination
}

// planCopy plans a copy on a queue of d. Route is that between the buffers' devices, and matters only if both
// buffers are device memory.
func (d *Device) planCopy(dst, src rawBuffer, box backend.Box, route Route) copyPlan {
	p := copyPlan{dst: dst, src: src, box: box}
	from, to := src.device(), dst.device()
	if from != to && !src.isPinned() && !dst.isPinned() {
		p.between = timeline.Pair{From: from.info.Index, To: to.info.Index}
	}
	if d.copiesDirectly(dst, src, box, route) {
		return p
	}
	if !src.isPinned() {
		p.addLeg(leg{mover: from, into: from})
	}
	if !to.driver.SharesEvents(from.driver) {
		p.addLeg(leg{into: to})
	}
	if !dst.isPinned() {
		p.addLeg(leg{mover: to})
	}
	p.legs[p.staged-1].into = nil
	return p
}

func (p *copyPlan) addLeg(l leg) {
	p.legs[p.staged] = l
	p.staged++
}

// copiesDirectly reports whether a queue of d can make a copy in one hop.
func (d *Device) copiesDirectly(dst, src rawBuffer, box backend.Box, route Route) bool {
	switch dstPinned, srcPinned := dst.isPinned(), src.isPinned(); {
	case dstPinned && srcPinned:
		return true
	case dstPinned || srcPinned:
		return d.reaches(dst) && d.reaches(src)
	case dst.handle == src.handle:
		return box.Dst == box.Src || !d.plan.Info.OpaqueMemory
	}
	return route != RouteStaged
}

// reaches reports whether the device's queues can copy to and from a buffer without peer access.
func (d *Device) reaches(b rawBuffer) bool {
	if b.isPinned() {
		return d.driver.SharesEvents(b.device().driver)
	}
	return d.driver.SharesMemory(b.device().driver)
}
