package devmgr

import (
	"context"
	"errors"

	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	// A staged copy is cut into about stagePieces pieces within these sizes, and keeps stageDepth on their way.
	stagePieces = 8
	minStage    = 1 << 20
	maxStage    = 8 << 20
	stageDepth  = 3
)

// pipeline is a staged copy that is being submitted.
type pipeline struct {
	copyPlan
	pieceSize int64
	depth     int // how many chunks each leg but the last copies into, in turn
	sinks     [maxLegs]sink
	chunks    [maxLegs][stageDepth]rawBuffer
}

// runStaged submits a copy that goes through pinned memory, or through a lane. It holds its chunks only until then:
// after that their marks keep them from reuse.
func (q *Queue) runStaged(ctx context.Context, plan *copyPlan) error {
	if c := q.capturing(); c != nil && !c.ofGroup {
		return errNotCapturable
	}
	if err := q.enter(); err != nil {
		return err
	}
	defer q.leave()
	p := pipeline{copyPlan: *plan}
	claim := stagingClaim{devices: [2]*Device{plan.legs[0].into, plan.legs[1].into}}
	volume := geometry.Volume(plan.box)
	wanted := min(volume, max(minStage, min(volume/stagePieces, maxStage)))
	if err := claim.takeInTurn(ctx, wanted, stageDepth, func(size int64) error {
		p.pieceSize, p.depth = size, int(min(stageDepth, (volume+size-1)/size))
		return p.takeChunks(q)
	}); err != nil {
		return err
	}
	defer claim.end()
	defer p.freeChunks()
	if err := p.findSinks(q); err != nil {
		return err
	}
	err := p.submit(ctx, q.sink)
	if err != nil && !errors.Is(err, ctx.Err()) {
		return q.sink.fail(err) // part of the destination may have been written
	}
	return err
}

// takeChunks takes all the chunks or none. Only queues touch them, so q's own earlier use of one is no obstacle.
func (p *pipeline) takeChunks(q *Queue) error {
	for i, l := range p.legs[:p.staged-1] {
		owner, err := q.lanes.allocator(l.into)
		for n := 0; n < p.depth && err == nil; n++ {
			chunk := &p.chunks[i][n]
			chunk.handle, err = owner.pinned.AllocFor(q.runner.stream.Clock(), p.pieceSize)
			chunk.size, err = p.pieceSize, l.into.explainStaging(err, p.pieceSize)
		}
		if err != nil {
			p.freeChunks()
			return err
		}
	}
	return nil
}

func (p *pipeline) freeChunks() {
	for i := range p.chunks {
		release(p.chunks[i][:]...)
		clear(p.chunks[i][:])
	}
}

// findSinks gives each leg a queue. The CPU's leg has a lane to itself if there are several pieces to overlap.
func (p *pipeline) findSinks(q *Queue) error {
	for i, l := range p.legs[:p.staged] {
		on := l.mover
		if on == q.device || on == nil && p.depth == 1 {
			p.sinks[i] = q.sink
			continue
		} else if on == nil {
			on = q.device
		}
		far, err := q.lanes.on(on)
		if err != nil {
			return err
		}
		p.sinks[i] = q.sink.beside(far.runner)
	}
	return nil
}

// submit sends each piece along the legs. The first hop follows the caller's earlier work, each hop follows the one
// before, and the caller's later work follows the last.
func (p *pipeline) submit(ctx context.Context, caller sink) error {
	var hops [maxLegs][stageDepth]progress.Mark // the last that each leg made with each slot's chunks
	var last progress.Mark
	after, slot := caller.latest(), 0
	for piece := range geometry.Pieces(p.box, p.pieceSize) {
		from, box := p.src.part(piece.SrcAt, 0), piece.Box
		for i, s := range p.sinks[:p.staged] {
			to, emptied := p.dst.part(piece.DstAt, 0), progress.Mark{}
			if box.Dst = piece.Dst; i != p.staged-1 {
				// The next leg must have emptied the chunk.
				to, box.Dst, emptied = p.chunks[i][slot], geometry.Packed(box), hops[i+1][slot]
			}
			if err := followHops(s, after, emptied); err != nil {
				return err
			}
			c := copyCommand(to, from, box)
			c.ctx, c.cause, c.between = ctx, timeline.CauseStaging, p.between
			if err := s.submit(c); err != nil {
				return errors.Join(err, followHops(caller, last))
			}
			after, hops[i][slot] = s.latest(), s.latest()
			from, box.Src = to, box.Dst
		}
		last, after, slot = after, progress.Mark{}, (slot+1)%p.depth
	}
	return followHops(caller, last)
}

// followHops passes over marks that are zero.
func followHops(s sink, marks ...progress.Mark) error {
	for _, m := range marks {
		if m.Clock == nil {
			continue
		}
		if err := s.follow(m, timeline.CauseStaging); err != nil {
			return err
		}
	}
	return nil
}
