package timeline

import (
	"slices"
	"sort"
	"time"
)

// Time is lost when a copy runs with no kernel beside it, or when nothing runs. Either way some span could have
// filled it: the next kernel, or the work that ends the gap. The immediate reason is whatever held that span back just
// then. The underlying reason, which a Breakdown gives, is what the program would have to change.

const (
	// A delay between being ready and starting passes for launch latency up to latencyFactor times the device's median,
	// within these bounds. Beyond that something else was in the way, such as another process.
	latencyFactor = 4
	leastLatency  = 100 * time.Microsecond
	mostLatency   = time.Millisecond
	// Calls of the host follow straight on one another if they are at most pacingFactor times that median apart, or
	// leastPacing. A driver that is slow to start work is also slow to take it.
	pacingFactor = 3
	leastPacing  = 25 * time.Microsecond
	// smallCopy is the most bytes whose copy costs little more than one of a single byte.
	smallCopy = 64 << 10
)

// hostReason is what a span timed on the host says about work that was not yet submitted.
func hostReason(s *Span) Reason {
	switch {
	case s.Kind == KindGrowth:
		return ReasonPoolGrowth
	case s.Cause == CauseStaging:
		return ReasonStaging
	case s.Cause == CausePool:
		return ReasonPoolWait
	case s.Cause == CauseMPI:
		return ReasonMPI
	case s.Cause == CauseRank:
		return ReasonRankWait
	}
	return ReasonHostWait
}

// queueReason is what a span timed on the device says about the work behind it in its queue.
func queueReason(s *Span) Reason {
	switch {
	case s.Kind != KindWait:
		return ReasonSameQueue
	case s.Cause == CauseStaging:
		return ReasonStaging
	case s.Cause == CausePool:
		return ReasonPoolWait
	case s.Cause == CauseOrder:
		return ReasonOrderWait
	case s.Cause == CauseMPI:
		return ReasonMPI
	}
	return ReasonEventWait
}

// explain labels all the time that the device lost.
func (d *deviceIndex) explain() {
	var delays []time.Duration
	for _, s := range d.work {
		behind, _ := d.queues[s.Queue].at(s.Start - 1)
		if s.Submitted > 0 && behind == "" && d.readyAt(s, s.Start) == s.Submitted {
			delays = append(delays, s.Start-s.Submitted)
		}
	}
	var median time.Duration
	if len(delays) > 0 {
		slices.Sort(delays)
		median = min(delays[len(delays)/2], mostLatency/latencyFactor)
	}
	d.latency, d.pacing = max(latencyFactor*median, leastLatency), max(pacingFactor*median, leastPacing)
	d.explainCopies()
	d.explainGaps()
}

// readyAt returns when s had been submitted and its queue had finished what it ran before t.
func (d *deviceIndex) readyAt(s *Span, t time.Duration) time.Duration {
	ready := submittedOrStart(s)
	for _, l := range d.queues[s.Queue].labels {
		ready = max(ready, l.when.lastEnd(t))
	}
	return ready
}

// heldBy returns why s had not started at t, and until when that holds.
func (d *deviceIndex) heldBy(s *Span, t time.Duration) (Reason, time.Duration) {
	reason, limit := d.heldOnRankBy(s, t)
	return d.host.behindMessages(reason, t, limit)
}

func (d *deviceIndex) heldOnRankBy(s *Span, t time.Duration) (Reason, time.Duration) {
	reason, limit := d.queues[s.Queue].at(t)
	if reason != "" {
		return reason, limit
	}
	if t >= submittedOrStart(s) {
		if s.Cause == CauseStaging {
			return ReasonStaging, limit
		}
		if due := d.readyAt(s, t) + d.latency; t < due {
			return ReasonLaunchLatency, min(limit, due)
		}
		return ReasonUnknown, limit
	}
	reason, until := d.host.occupied.at(t)
	limit = min(limit, until, submittedOrStart(s))
	if reason != "" {
		return reason, limit
	}
	// The host copies each piece into the staging buffer itself, so it is occupied without being blocked.
	staging, until := d.staged.at(t)
	limit = min(limit, until)
	switch {
	case staging:
		return ReasonStaging, limit
	case s.Submitted > 0:
		return ReasonHostBusy, limit
	}
	return ReasonUnknown, limit
}

// immediateReason keeps Serialised as it has always been for a recording that does not number its commands.
func immediateReason(reason Reason, s *Span) Reason {
	if reason == ReasonLaunchLatency && s.Seq == 0 {
		return ReasonUnknown
	}
	return reason
}

// blame labels the time from start to end with what held s back. If a wait of the host let the device run dry, then
// setting it going again is part of the price of that wait.
func (d *deviceIndex) blame(immediate, underlying *reasonSet, s *Span, start, end time.Duration, ranDry bool) {
	for start < end {
		reason, until := d.heldBy(s, start)
		until = min(until, end)
		root := reason
		if reason == ReasonHostBusy {
			// A host that goes straight from one call to the next is doing nothing but launch.
			before, after := d.host.callsAround(start)
			if until = min(until, after); before >= after-d.pacing {
				root = ReasonLaunchLatency
			}
		}
		if root == ReasonLaunchLatency && ranDry {
			root = ReasonHostWait
		}
		immediate.of(immediateReason(reason, s)).add(start, until)
		underlying.of(root).add(start, until)
		start = until
	}
}

// callsAround returns the host's last call up to t, and its first after.
func (h *hostIndex) callsAround(t time.Duration) (before, after time.Duration) {
	before, after = -forever, forever
	i := sort.Search(len(h.calls), func(i int) bool { return h.calls[i] > t })
	if i > 0 {
		before = h.calls[i-1]
	}
	if i < len(h.calls) {
		after = h.calls[i]
	}
	return before, after
}

// waited reports whether the host was blocked on a queue at any time from start to end, inclusive.
func (h *hostIndex) waited(start, end time.Duration) bool {
	return start <= end && h.occupied.of(ReasonHostWait).within(start, end+1) > 0
}

// isRoundTrip reports whether s is a few bytes that the host stood waiting for, such as the result of a sum.
func (d *deviceIndex) isRoundTrip(s *Span) bool {
	return (s.Kind == KindUpload || s.Kind == KindDownload) && s.Bytes <= smallCopy && d.host.waited(s.Start, s.End)
}

// explainCopies labels every moment at which a copy ran and no kernel did.
func (d *deviceIndex) explainCopies() {
	done := -forever
	for _, s := range d.work {
		if !isCopy(s) {
			continue
		}
		for t := max(done, s.Start); t < s.End; {
			hidden, until := d.compute.at(t)
			until = min(until, s.End)
			if !hidden {
				d.explainExposed(s, t, until)
			}
			t = until
		}
		done = max(done, s.End)
	}
}

func (d *deviceIndex) explainExposed(copied *Span, start, end time.Duration) {
	immediate, underlying := &d.immediate.exposed, &d.underlying.exposed
	next := sort.Search(len(d.kernels), func(i int) bool { return d.kernels[i].Start >= end })
	if d.isRoundTrip(copied) && (next == len(d.kernels) || submittedOrStart(d.kernels[next]) > copied.Start) {
		underlying.of(ReasonHostWait).add(start, end)
		underlying = new(reasonSet)
	} else if copied.Cause == CauseStaging {
		underlying.of(ReasonStaging).add(start, end)
		underlying = new(reasonSet)
	}
	if next < len(d.kernels) {
		d.blame(immediate, underlying, d.kernels[next], start, end, false)
		return
	}
	// No kernel follows, so the question is what kept the copy from starting while the last one ran.
	reason := ReasonNoKernel
	if n := len(d.compute.parts); n > 0 && copied.Start >= d.compute.parts[n-1].end {
		reason, _ = d.heldBy(copied, d.compute.parts[n-1].end-1)
	}
	immediate.of(immediateReason(reason, copied)).add(start, end)
	underlying.of(reason).add(start, end)
}

// explainGaps finds and labels the idle time before each piece of work.
func (d *deviceIndex) explainGaps() {
	d.gapBefore = make([]time.Duration, len(d.work))
	var busyUntil time.Duration
	for i, s := range d.work {
		switch {
		case i == 0:
			// The time before the first work is no gap, but a step may have begun in it.
			d.blame(new(reasonSet), &d.underlying.idle, s, -4*maxTime, s.Start, false)
		case s.Start > busyUntil:
			d.gapBefore[i] = s.Start - busyUntil
			ranDry := d.isRoundTrip(s) || d.host.waited(busyUntil, submittedOrStart(s))
			d.blame(&d.immediate.idle, &d.underlying.idle, s, busyUntil, s.Start, ranDry)
		}
		if i == 0 || s.End > busyUntil {
			busyUntil = s.End
		}
	}
	if len(d.work) > 0 {
		d.underlying.idle.of(ReasonNoKernel).add(busyUntil, 4*maxTime)
	}
}
