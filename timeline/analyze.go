package timeline

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// Analyze measures traces, which it does not change. Several should have been through [Merge] or [ReadFiles].
// Spans that end before they start, or that have no valid kind, are left out.
func Analyze(traces ...*Trace) *Report {
	a := analysis{
		report: Report{
			Sources: []Source{}, Devices: []DeviceReport{}, Steps: []StepReport{}, Traffic: []Traffic{},
			Start: forever, End: -forever,
		},
		steps: map[stepKey]int{}, kernels: totals{}, regions: totals{},
	}
	for _, t := range traces {
		a.addTrace(t)
	}
	r := a.report
	if r.Start > r.End {
		r.Start, r.End = 0, 0
	}
	r.Kernels, r.Regions = a.kernels.sorted(), a.regions.sorted()
	r.Copies, r.Slowest = compare(a.whole)
	r.Breakdown = breakDown(a.windows)
	r.SlowestRank = slowestRank(a.windows)

	slices.SortStableFunc(r.Steps, func(x, y StepReport) int { return cmp.Compare(x.Start, y.Start) })
	for i := range r.Steps {
		step := &r.Steps[i]
		step.Index = i
		step.Copies, step.Slowest = compare(step.Devices)
	}
	if slices.ContainsFunc(r.Sources, func(s Source) bool { return s.UnseenWork }) {
		r.Breakdown, r.Slowest, r.SlowestRank = nil, nil, nil
		for i := range r.Steps {
			r.Steps[i].Slowest = nil
		}
	}
	return &r
}

type analysis struct {
	report           Report
	whole            []StepDevice    // the whole recording, as if it were one step
	steps            map[stepKey]int // indexes into report.Steps
	kernels, regions totals
	windows          []*window // of the traces that have work
}

// stepKey is the same for one step on every rank, even if some ranks have steps that others lack.
type stepKey struct {
	name       string
	occurrence int
}

// localStep is a step as one process saw it.
type localStep struct {
	interval
	index int // into report.Steps
}

func (a *analysis) addTrace(t *Trace) {
	r := &a.report
	source := len(r.Sources)
	r.Sources = append(r.Sources, Source{
		Path: t.Path, Rank: t.Rank, Ranks: t.Ranks, Host: t.Host, PID: t.PID,
		Spans: int64(len(t.Spans)), Dropped: t.Dropped, Truncated: t.Truncated, UnseenWork: t.UnseenWork,
		Failed: t.Failed, Unedited: t.Unedited,
	})
	r.Spans += int64(len(t.Spans))
	r.Dropped += t.Dropped
	r.Truncated = r.Truncated || t.Truncated

	host := &hostIndex{
		occupied:  newReasonSet(ReasonPoolGrowth, ReasonPoolWait, ReasonStaging, ReasonHostWait),
		messaging: newReasonSet(ReasonRankWait, ReasonMPI),
	}
	devices := map[int]*deviceIndex{}
	device := func(id int) *deviceIndex {
		if devices[id] == nil {
			devices[id] = &deviceIndex{host: host, queues: map[int]*reasonSet{}, queueNames: map[int]string{}}
			devices[id].report.DeviceRef = DeviceRef{Source: source, Rank: t.Rank, Device: id}
		}
		return devices[id]
	}
	for _, d := range t.Devices {
		device(d.ID).report.Name = d.Name
		for _, q := range d.Queues {
			device(d.ID).queueNames[q.ID] = q.Name
		}
	}
	began, ended := forever, -forever
	for _, s := range t.Memory {
		began, ended = min(began, s.At), max(ended, s.At)
		device(s.Device).report.addSample(s)
	}

	var steps []localStep
	occurrences := map[string]int{}
	spans := byStart(t.Spans)
	for _, s := range spans {
		began, ended = min(began, s.Start), max(ended, s.End)
		r.Start, r.End = min(r.Start, s.Start), max(r.End, s.End)
		switch s.Kind {
		case KindStep:
			occurrences[s.Name]++
			steps = append(steps, a.addStep(stepKey{s.Name, occurrences[s.Name]}, s))
		case KindRegion:
			a.regions.add(s)
			host.regions = append(host.regions, s)
		default:
			device(s.Device).add(s)
			if isCompute(s) {
				a.kernels.add(s)
			}
		}
	}
	slices.Sort(host.calls)
	if began <= ended {
		r.Sources[source].Start, r.Sources[source].End = began, ended
	}
	r.Sources[source].InMPI = host.messaging.of(ReasonMPI).length()
	r.Sources[source].RankWait = host.messaging.of(ReasonRankWait).length()
	var indexes []*deviceIndex
	for _, id := range slices.Sorted(maps.Keys(devices)) {
		a.addDevice(devices[id], steps)
		indexes = append(indexes, devices[id])
	}
	r.Traffic = append(r.Traffic, traffic(spans, source, t.Rank)...)
	if w := newWindow(indexes, steps, began); w != nil {
		a.windows = append(a.windows, w)
	}
}

func byStart(spans []Span) []*Span {
	sorted := make([]*Span, 0, len(spans))
	for i := range spans {
		if s := &spans[i]; s.Kind.valid() && s.End >= s.Start {
			sorted = append(sorted, s)
		}
	}
	// Ties are broken so that the order of arrival does not change the report.
	slices.SortFunc(sorted, func(x, y *Span) int {
		if x.Start != y.Start {
			return cmp.Compare(x.Start, y.Start)
		}
		return cmp.Or(cmp.Compare(x.End, y.End), cmp.Compare(x.Submitted, y.Submitted), cmp.Compare(x.Queue, y.Queue),
			cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Cause, y.Cause), cmp.Compare(x.Name, y.Name))
	})
	return sorted
}

func (a *analysis) addStep(key stepKey, s *Span) localStep {
	index, known := a.steps[key]
	if !known {
		index = len(a.report.Steps)
		a.steps[key] = index
		a.report.Steps = append(a.report.Steps,
			StepReport{Name: s.Name, Start: s.Start, End: s.End, Devices: []StepDevice{}})
	}
	step := &a.report.Steps[index]
	step.Start, step.End = min(step.Start, s.Start), max(step.End, s.End)
	return localStep{interval{s.Start, s.End}, index}
}

// stepOf returns which of the steps s was submitted in, or -1.
func stepOf(steps []localStep, s *Span) int {
	at := submittedOrStart(s)
	if n := sort.Search(len(steps), func(i int) bool { return steps[i].start > at }); n > 0 && at < steps[n-1].end {
		return n - 1
	}
	return -1
}

func (a *analysis) addDevice(d *deviceIndex, steps []localStep) {
	d.explain()
	d.report.Kernels, d.report.Regions = d.kernelTotals(), d.regionTotals()
	d.report.OrderWaits = d.orderWaitTotals()

	var whole tally
	workOfStep := map[int][]int{}
	for i, s := range d.work {
		whole.add(s, d.gapBefore[i])
		if n := stepOf(steps, s); n >= 0 {
			step := steps[n].index
			workOfStep[step] = append(workOfStep[step], i)
		}
	}
	d.report.Activity, d.report.HostWait = whole.finish(d), d.hostWait.length()
	a.report.Devices = append(a.report.Devices, d.report)
	if len(d.work) > 0 {
		a.whole = append(a.whole, StepDevice{d.report.DeviceRef, d.report.Activity})
	}

	for index, work := range workOfStep {
		var part tally
		for _, i := range work {
			part.add(d.work[i], d.gapBefore[i])
		}
		step := &a.report.Steps[index]
		step.Devices = append(step.Devices, StepDevice{d.report.DeviceRef, part.finish(d)})
	}
}

func (d *DeviceReport) addSample(s Sample) {
	d.PeakLive, d.PeakReserved = max(d.PeakLive, s.Live), max(d.PeakReserved, s.Reserved)
	d.PeakPinnedLive = max(d.PeakPinnedLive, s.PinnedLive)
	d.PeakPinnedReserved = max(d.PeakPinnedReserved, s.PinnedReserved)
}

// compare sums the copies of devices that had work, and finds the slowest of them.
func compare(devices []StepDevice) (Copies, *Slowest) {
	var (
		copies  Copies
		slowest Slowest
		busy    float64
	)
	for i := range devices {
		d := &devices[i]
		copies.add(d.Copy, d.Hidden)
		busy += float64(d.Busy)
		if d.Busy > slowest.Busy {
			slowest = Slowest{DeviceRef: d.DeviceRef, Busy: d.Busy}
		}
	}
	if len(devices) < 2 || busy == 0 {
		return copies, nil
	}
	slowest.Imbalance = float64(slowest.Busy) * float64(len(devices)) / busy
	return copies, &slowest
}
