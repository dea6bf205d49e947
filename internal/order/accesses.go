package order

import (
	"slices"

	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// These bound the unfinished reads, or writes, of one queue on one buffer that are known exactly. Beyond them uses are
// taken to be wider than they were, which can add a wait but never lose one.
const (
	maxRuns  = 8192
	maxBoxes = 64
)

// keptRuns is the most storage that a history keeps for its next buffer.
const keptRuns = 64

// accesses is the reads, or the writes, of one queue on one buffer.
type accesses struct {
	runs   []run // in the order of their bytes; no two overlap
	boxes  []box // oldest first
	latest uint64
}

// submission is the last that touched some bytes.
type submission struct {
	seq     uint64
	command *string
}

// run is bytes that follow each other.
type run struct {
	start, end int64
	submission
}

// box is bytes at a stride. The faces of one array interleave without touching, so a box is not kept as its bounds.
type box struct {
	extent geometry.Extent
	submission
}

// settled reports whether there is no access after the submission seq.
func (a *accesses) settled(seq uint64) bool { return a.latest <= seq || len(a.runs)+len(a.boxes) == 0 }

func (a *accesses) reset() {
	if cap(a.runs) > keptRuns {
		a.runs = nil
	}
	a.runs, a.boxes, a.latest = a.runs[:0], a.boxes[:0], 0
}

// note records a use by the submission seq of the queue with this clock.
func (a *accesses) note(clock *progress.Clock, seq uint64, u *Use) {
	a.latest = seq
	by := submission{seq, u.Command}
	switch {
	case u.Box != nil:
		a.noteBox(clock, box{*u.Box, by})
	case len(a.runs) == 1 && a.runs[0].start == u.Start && a.runs[0].end == u.End:
		a.runs[0].submission = by
	default:
		a.noteRun(clock, run{u.Start, u.End, by})
	}
}

func (a *accesses) noteRun(clock *progress.Clock, r run) {
	if len(a.runs)+2 > cap(a.runs) { // a run that splits another adds two
		a.makeRoom(clock.Succeeded())
	}
	a.replace(r.start, r.end, r)
}

// makeRoom drops the runs up to the submission done, and leaves at least as much room as is still in use, so that it
// is seldom called.
func (a *accesses) makeRoom(done uint64) {
	a.runs = slices.DeleteFunc(a.runs, func(r run) bool { return r.seq <= done })
	for len(a.runs) > maxRuns {
		joined := a.runs[:0]
		for pair := range slices.Chunk(a.runs, 2) {
			first, last := pair[0], pair[len(pair)-1]
			joined = append(joined, run{first.start, last.end, later(first.submission, last.submission)})
		}
		a.runs = joined
	}
	a.runs = slices.Grow(a.runs, len(a.runs)+2)
}

func (a *accesses) noteBox(clock *progress.Clock, b box) {
	done := clock.Succeeded()
	a.boxes = slices.DeleteFunc(a.boxes, func(old box) bool { return old.seq <= done || old.extent == b.extent })
	if len(a.boxes) == maxBoxes {
		oldest := &Use{Command: a.boxes[0].command}
		oldest.Start, oldest.End = a.boxes[0].extent.Bounds()
		a.noteRun(clock, run{oldest.Start, oldest.End, a.lastToTouch(oldest)})
		a.boxes = slices.Delete(a.boxes, 0, 1)
	}
	a.boxes = append(a.boxes, b)
}

// forget drops the runs' bytes from start up to end, and the boxes that lie within those.
func (a *accesses) forget(start, end int64) {
	a.replace(start, end)
	a.boxes = slices.DeleteFunc(a.boxes, func(b box) bool {
		first, last := b.extent.Bounds()
		return start <= first && last <= end
	})
}

// replace puts at most one run in place of the bytes from start up to end.
func (a *accesses) replace(start, end int64, with ...run) {
	lo, hi := a.overlapping(start, end)
	pieces := make([]run, 0, 3)
	if lo < hi && a.runs[lo].start < start {
		pieces = append(pieces, run{a.runs[lo].start, start, a.runs[lo].submission})
	}
	pieces = append(pieces, with...)
	if lo < hi && a.runs[hi-1].end > end {
		pieces = append(pieces, run{end, a.runs[hi-1].end, a.runs[hi-1].submission})
	}
	if len(pieces) == hi-lo {
		copy(a.runs[lo:], pieces)
	} else {
		a.runs = slices.Replace(a.runs, lo, hi, pieces...)
	}
}

// overlapping gives the runs, from lo up to hi, that have a byte from start up to end.
func (a *accesses) overlapping(start, end int64) (lo, hi int) {
	// The search is written out, since a launch makes one for each buffer and each queue that uses it.
	for above := len(a.runs); lo < above; {
		if middle := (lo + above) / 2; a.runs[middle].end <= start {
			lo = middle + 1
		} else {
			above = middle
		}
	}
	for hi = lo; hi < len(a.runs) && a.runs[hi].start < end; {
		hi++
	}
	return lo, hi
}

// lastToTouch is the latest access that shares a byte with u, or the zero submission.
func (a *accesses) lastToTouch(u *Use) (last submission) {
	lo, hi := a.overlapping(u.Start, u.End)
	for _, r := range a.runs[lo:hi] {
		if r.seq > last.seq && (u.Box == nil || u.Box.Overlaps(geometry.Run(r.start, r.end-r.start))) {
			last = r.submission
		}
	}
	for _, b := range a.boxes {
		if b.seq > last.seq && b.extent.Overlaps(u.extent()) {
			last = b.submission
		}
	}
	return last
}

// appendWait appends the owner's latest access that shares a byte with u, unless the user follows that already.
func (a *accesses) appendWait(waits []Wait, owner, user *progress.Clock, u *Use, forResult bool) []Wait {
	covers := func(seq uint64) bool {
		m := progress.Mark{Clock: owner, Seq: seq}
		return forResult && user.RunsAfterSuccessOf(m) || !forResult && user.RunsAfter(m)
	}
	if covers(a.latest) {
		return waits
	}
	last := a.lastToTouch(u)
	if covers(last.seq) {
		return waits
	}
	return append(waits, Wait{progress.Mark{Clock: owner, Seq: last.seq}, forResult, last.command, u.Operand})
}

func (u *Use) extent() geometry.Extent {
	if u.Box != nil {
		return *u.Box
	}
	return geometry.Run(u.Start, u.End-u.Start)
}

func later(a, b submission) submission {
	if a.seq > b.seq {
		return a
	}
	return b
}
