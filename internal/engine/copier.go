package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	// A staged copy is cut into about stagePieces pieces within these sizes, and keeps stageDepth on their way.
	stagePieces = 8
	minStage    = 1 << 20
	maxStage    = 8 << 20
	stageDepth  = 3
)

// Copier makes the copies of one call, of which none may be refused once another has been made. So it is told of them
// all by Add, takes all their pinned memory by Reserve, and only then makes each by Copy. It is for one goroutine.
type Copier struct {
	claim   stagingClaim
	rings   []chunkRing
	entered []*Queue
}

// chunkRing is the pinned chunks on one device that the pieces of one queue's copies pass through, in turn. The
// ordering of buffers keeps a piece out of a chunk until the one before has left it.
type chunkRing struct {
	queue  *realQueue
	device *Device
	// largest and total are the bytes of the copies that it is for.
	largest, total int64
	// shared is where the ring comes from and goes back to if the copies are captured, and is otherwise nil.
	shared   *graphChunks
	borrowed bool // its chunks came from there

	chunks      [stageDepth]View
	depth, next int // depth is 0 until the ring has chunks
}

var idleCopiers = sync.Pool{New: func() any { return new(Copier) }}

// NewCopier makes no Go allocation once warm. The caller closes the result.
func NewCopier() *Copier { return idleCopiers.Get().(*Copier) }

// Add tells of a copy between views of one size. Only their devices and that size matter.
func (c *Copier) Add(q *Queue, dst, src View) error {
	if dst.size == 0 {
		return nil
	}
	plan, err := q.planCopy(dst, src, backend.Linear(dst.size))
	if err != nil || !plan.isStaged() {
		return err
	}
	return c.add(q, &plan)
}

func (c *Copier) add(q *Queue, p *copyPlan) error {
	if q.capture != nil && !q.capture.ofGroup {
		return ErrNotCapturable
	}
	if !slices.Contains(c.entered, q) {
		if err := q.Enter(); err != nil {
			return err
		}
		c.entered = append(c.entered, q)
	}
	volume := geometry.Volume(p.box)
	for _, l := range p.legs[:p.legCount-1] {
		ring := c.ring(q, l.into)
		ring.largest, ring.total = max(ring.largest, volume), ring.total+volume
	}
	_, err := q.sinksOf(p) // the driver could refuse a lane, too
	return err
}

func (c *Copier) ring(q *Queue, d *Device) *chunkRing {
	i := slices.IndexFunc(c.rings, func(r chunkRing) bool { return r.queue == q.realQueue && r.device == d })
	if i < 0 {
		i, c.rings = len(c.rings), append(c.rings, chunkRing{queue: q.realQueue, device: d})
		if q.capture != nil {
			c.rings[i].shared = q.capture.graph.chunks
		}
	}
	return &c.rings[i]
}

// Reserve takes the pinned memory of all the copies, or none. It blocks while other calls' chunks are in the way.
func (c *Copier) Reserve() error {
	return c.claim.takeInTurn(context.Background(), func() error {
		for i := range c.rings {
			if err := c.fillRing(&c.rings[i]); err != nil {
				c.emptyRings(false)
				return err
			}
		}
		return nil
	})
}

// fillRing gives a ring its chunks. Only queues touch them, so the queue's own earlier use of one is no obstacle.
func (c *Copier) fillRing(r *chunkRing) error {
	if r.shared != nil && r.shared.lend(r) {
		return nil
	}
	owner, err := r.queue.lanes.runnerOn(r.device)
	if err != nil {
		return err
	}
	var ringsLeft int64 // to fill on this device, which share the call's room there
	for _, other := range c.rings {
		if other.device == r.device && other.depth == 0 {
			ringsLeft++
		}
	}
	wanted := min(r.largest, max(minStage, min(r.largest/stagePieces, maxStage)))
	return c.claim.take(r.device, wanted, stageDepth*ringsLeft, func(size int64) error {
		for ; r.depth < int(min(stageDepth, (r.total+size-1)/size)); r.depth++ {
			handle, err := owner.pinned.AllocFor(r.queue.runner.stream.Clock(), size)
			if err != nil {
				r.free()
				return r.device.explainStaging(err, size)
			}
			r.chunks[r.depth] = Whole(handle, size)
		}
		return nil
	})
}

// free frees the chunks. Their marks keep them from reuse until the hops have run.
func (r *chunkRing) free() {
	release(r.chunks[:r.depth]...)
	r.depth, r.next = 0, 0
}

// emptyRings gives up the chunks. Those that a graph uses are kept for other graphs.
func (c *Copier) emptyRings(used bool) {
	for i := range c.rings {
		if r := &c.rings[i]; r.shared != nil && r.depth != 0 && (used || r.borrowed) {
			r.shared.keep(r)
		} else {
			r.free()
		}
	}
}

// Close ends the use of the copier.
func (c *Copier) Close() {
	c.emptyRings(true)
	c.claim.end()
	c.claim.full = nil
	for _, q := range c.entered {
		q.Leave()
	}
	clear(c.rings)
	clear(c.entered)
	c.rings, c.entered = c.rings[:0], c.entered[:0]
	idleCopiers.Put(c)
}

// Copy makes a copy like one that Add was told of.
func (c *Copier) Copy(q *Queue, dst, src View) error {
	if dst.size == 0 {
		return nil
	}
	plan, err := q.planCopy(dst, src, backend.Linear(dst.size))
	switch {
	case err != nil:
		return err
	case plan.isStaged():
		return c.copyStaged(q, &plan)
	}
	return q.copyDirectly(&plan)
}

// sinksOf gives each leg a queue. The CPU's leg has a lane to itself if there are several pieces to overlap.
func (q *Queue) sinksOf(p *copyPlan) (sinks [maxLegs]sink, err error) {
	for i, l := range p.legs[:p.legCount] {
		r := q.runner
		if l.mover != nil {
			r, err = q.lanes.runnerOn(l.mover)
		} else if geometry.Volume(p.box) > minStage {
			r, err = q.lanes.on(q.device)
		}
		if err != nil {
			return sinks, err
		}
		sinks[i] = q.sink.beside(r)
	}
	return sinks, nil
}

// copyStaged sends each piece along the legs. The first hop follows the queue's earlier work, and the queue's later
// work follows the last. The hops in between are ordered by the chunks that they share.
func (c *Copier) copyStaged(q *Queue, p *copyPlan) error {
	sinks, err := q.sinksOf(p)
	if err != nil {
		return err
	}
	// With the buffers held, a Free cannot cut the copy short.
	dst, _, err := held(p.dst)
	if err != nil {
		return err
	}
	defer dst.hold.Release()
	src, _, err := held(p.src)
	if err != nil {
		return err
	}
	defer src.hold.Release()

	var rings [maxLegs]*chunkRing
	last, pieceSize := p.legCount-1, geometry.Volume(p.box)
	for i, l := range p.legs[:last] {
		rings[i] = c.ring(q, l.into)
		pieceSize = min(pieceSize, rings[i].chunks[0].size)
	}
	if err := sinks[0].follow(q.sink.latest(), timeline.CauseStaging); err != nil {
		return q.sink.fail(err)
	}
	arrived := false
	for piece := range geometry.Pieces(p.box, pieceSize) {
		from, box := src.part(piece.SrcAt, 0), piece.Box
		for i, s := range sinks[:p.legCount] {
			to := dst.part(piece.DstAt, 0)
			if box.Dst = piece.Dst; i != last {
				to, box.Dst = rings[i].nextChunk(), geometry.Packed(box)
			}
			hop := copyCommand(to, from, box)
			hop.cause, hop.between = timeline.CauseStaging, p.between
			err := submitOnce(s, hop)
			if laneFailed := errors.Is(err, errclass.ErrQueueFailed) && (i != 0 || !errors.Is(err, errUnwritten)); laneFailed {
				return q.sink.fail(err)
			} else if err != nil && arrived {
				return q.sink.fail(err) // part of the destination is written
			} else if err != nil {
				return err
			}
			from, box.Src = to, box.Dst
		}
		arrived = true
	}
	return q.sink.follow(sinks[last].latest(), timeline.CauseStaging)
}

func (r *chunkRing) nextChunk() Operand {
	r.next = (r.next + 1) % r.depth
	return Operand{View: r.chunks[r.next], staging: true}
}
