package timeline

import (
	"cmp"
	"slices"
	"time"
)

func isCompute(s *Span) bool {
	return s.Kind == KindKernel || s.Kind == KindReplay || s.Kind == KindForeign
}

func isCopy(s *Span) bool {
	return s.Kind == KindUpload || s.Kind == KindDownload || s.Kind == KindCopy
}

func submittedOrStart(s *Span) time.Duration {
	if s.Submitted > 0 {
		return s.Submitted
	}
	return s.Start
}

// deviceIndex arranges one device's spans so that any part of its work is measured in n log n time.
type deviceIndex struct {
	report    DeviceReport
	work      []*Span         // by start, without waits
	kernels   []*Span         // the part of work that can hide a copy
	gapBefore []time.Duration // for each piece of work

	waits []*Span // of its queues, by start

	busy, compute, copies, staged, hostWait timeSet
	queues                                  map[int]*reasonSet // what occupied each queue
	queueNames                              map[int]string
	host                                    *hostIndex    // of the whole process
	latency                                 time.Duration // the longest delay that passes for launch latency
	pacing                                  time.Duration // the longest time between two calls of a host that does nothing but launch
	immediate, underlying                   losses
}

// losses labels the time that a device lost.
type losses struct{ exposed, idle reasonSet }

// hostIndex arranges what the host of one process did, for any of its devices.
type hostIndex struct {
	occupied       *reasonSet
	messaging      *reasonSet      // whether its messages were in MPI, or waiting for another rank
	spans, regions []*Span         // by start; spans has the waits and the growth
	calls          []time.Duration // when it submitted work, or began or ended one of spans; sorted before use
}

// add takes the device's spans in order of their start.
func (d *deviceIndex) add(s *Span) {
	if isMessaging(s) {
		d.host.messaging.of(hostReason(s)).add(s.Start, s.End)
		d.host.spans = append(d.host.spans, s)
		return
	}
	if s.Kind.timedOnHost() {
		d.host.occupied.of(hostReason(s)).add(s.Start, s.End)
		d.host.spans, d.host.calls = append(d.host.spans, s), append(d.host.calls, s.Start, s.End)
		if s.Kind == KindGrowth {
			d.report.Growths++
			d.report.Growth += s.End - s.Start
		} else {
			d.hostWait.add(s.Start, s.End)
		}
		return
	}
	if d.queues[s.Queue] == nil {
		d.queues[s.Queue] = newReasonSet(ReasonSameQueue, ReasonPoolWait, ReasonStaging, ReasonEventWait, ReasonOrderWait,
			ReasonMPI)
	}
	d.queues[s.Queue].of(queueReason(s)).add(s.Start, s.End)
	if s.Submitted > 0 {
		d.host.calls = append(d.host.calls, s.Submitted)
	}
	if s.Kind == KindWait {
		d.waits = append(d.waits, s)
		return
	}
	d.work = append(d.work, s)
	d.busy.add(s.Start, s.End)
	if isCopy(s) {
		d.copies.add(s.Start, s.End)
	}
	if isCompute(s) && s.End > s.Start {
		d.kernels = append(d.kernels, s)
		d.compute.add(s.Start, s.End)
	}
	if s.Cause == CauseStaging {
		d.staged.add(s.Start, s.End)
	}
}

// tally gathers pieces of one device's work, in order of their start, into an Activity.
type tally struct {
	activity                    Activity
	busy, compute, copies, gaps timeSet
	directions                  [3]timeSet
	pieces                      int
}

func (a *Activity) transfers() [3]*Transfer {
	return [...]*Transfer{&a.Upload, &a.Download, &a.DeviceToDevice}
}

func (t *tally) add(s *Span, gapBefore time.Duration) {
	a := &t.activity
	if t.pieces++; t.pieces == 1 {
		a.Start, a.End = s.Start, s.End
	}
	a.End = max(a.End, s.End)
	t.busy.add(s.Start, s.End)
	if gapBefore > 0 {
		t.gaps.add(s.Start-gapBefore, s.Start)
		a.Gaps++
		a.LongestGap = max(a.LongestGap, gapBefore)
	}
	switch {
	case isCompute(s):
		t.compute.add(s.Start, s.End)
	case isCopy(s):
		t.copies.add(s.Start, s.End)
		direction := s.Kind - KindUpload
		t.directions[direction].add(s.Start, s.End)
		transfer := a.transfers()[direction]
		transfer.Count++
		transfer.Bytes += s.Bytes
	}
}

// finish measures the gathered work against everything else that d did.
func (t *tally) finish(d *deviceIndex) Activity {
	a := t.activity
	a.Busy, a.Compute, a.Idle = t.busy.length(), t.compute.length(), t.gaps.length()
	a.add(t.copies.length(), d.compute.overlap(&t.copies))
	for i, transfer := range a.transfers() {
		transfer.setTime(t.directions[i].length())
	}
	lost := stalls{}
	lost.measure(&d.immediate, &t.copies, &t.gaps)
	a.Serialised = lost.sorted()
	return a
}

func (t *Transfer) setTime(d time.Duration) {
	if t.Time = d; d > 0 {
		t.BytesPerSecond = float64(t.Bytes) * float64(time.Second) / float64(d)
	}
}

// stalls adds up lost time by reason.
type stalls map[Reason]Stall

func (s stalls) add(reason Reason, exposed, idle time.Duration) {
	s[reason] = Stall{reason, s[reason].Exposed + exposed, s[reason].Idle + idle}
}

// measure adds the exposed time that lies in one set, and the idle time that lies in another.
func (s stalls) measure(lost *losses, exposedIn, idleIn *timeSet) {
	for _, l := range lost.exposed.labels {
		s.add(l.reason, l.when.overlap(exposedIn), 0)
	}
	for _, l := range lost.idle.labels {
		s.add(l.reason, 0, l.when.overlap(idleIn))
	}
}

func (s stalls) sorted() []Stall {
	list := []Stall{}
	for _, stall := range s {
		if stall.Exposed+stall.Idle > 0 {
			list = append(list, stall)
		}
	}
	slices.SortFunc(list, func(x, y Stall) int {
		return cmp.Or(cmp.Compare(y.Exposed+y.Idle, x.Exposed+x.Idle), cmp.Compare(x.Reason, y.Reason))
	})
	return list
}

func (c *Copies) add(copied, hidden time.Duration) {
	c.Copy += copied
	c.Hidden += hidden
	c.Exposed = c.Copy - c.Hidden
	if c.Copy > 0 {
		c.Overlap = new(float64(c.Hidden) / float64(c.Copy))
	}
}
