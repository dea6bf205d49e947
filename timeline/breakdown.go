package timeline

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A kernel is mostly the cost of launching and timing it if it takes less than shortKernel, or is complete within
	// promptKernel of its submission.
	shortKernel  = 10 * time.Microsecond
	promptKernel = 25 * time.Microsecond
	// Short kernels are the trouble only if the host launches at least this many for each of its waits.
	kernelsPerWait = 8
	// A device is slow beside another that is busy for less than this share of its time.
	balanced = 0.9
)

// Breakdown says where the time of the steps goes, set-up apart. A step lasts from its start on the host until the
// host and the devices have finished it. In a recording with no steps it covers the time from the first kernel to the
// last.
type Breakdown struct {
	Steps    int           `json:"steps"`        // those that it covers; 0 if there are none
	StepTime time.Duration `json:"step_time_ns"` // their mean or, with no steps, all that it covers

	SetUp       time.Duration `json:"set_up_ns"`        // before the steps, on the rank where that is longest
	SetUpGrowth time.Duration `json:"set_up_growth_ns"` // the part of SetUp in which a pool grew
	// FirstStepIsSetUp means that the first step took far longer than the others, and is counted in SetUp.
	FirstStepIsSetUp bool `json:"first_step_is_set_up"`
	// LastStepIsLeftOut means the same of the last, which may hold the fetching of results. It is not counted at all.
	LastStepIsLeftOut bool `json:"last_step_is_left_out"`

	// Shares sums those of the devices.
	Shares
	Devices     []DeviceShares `json:"devices"`      // those that had work
	LargestLoss *Loss          `json:"largest_loss"` // nil if no time was lost
	NextLoss    *Loss          `json:"next_loss"`    // the second largest, or nil
}

// Shares divides a time into Compute, Exposed, Fill and Idle.
type Shares struct {
	Time    time.Duration `json:"time_ns"`
	Compute time.Duration `json:"compute_ns"`
	Exposed time.Duration `json:"exposed_ns"` // a copy ran, and no kernel
	Fill    time.Duration `json:"fill_ns"`    // only a fill ran
	Idle    time.Duration `json:"idle_ns"`

	// Lost divides Exposed and Idle among their underlying reasons, the largest first. Unlike Activity.Serialised, it
	// counts the whole round trip of a host wait as that wait, and a host that launches flat out as launch latency.
	Lost []Stall `json:"lost"`
}

// DeviceShares is one device's part in a Breakdown.
type DeviceShares struct {
	DeviceRef
	Shares
}

// Loss is the time lost for one reason, over all devices, and the spans that are most to blame.
type Loss struct {
	Reason Reason        `json:"reason"`
	Time   time.Duration `json:"time_ns"`
	// ShortKernels is the part of Time in kernels that are mostly the cost of their launch. Only launch latency has
	// it, and Shares counts it as Compute.
	ShortKernels time.Duration `json:"short_kernels_ns"`

	// Name, Queue and Region describe the spans: the call in which the host waited, the queue that a queue waited for,
	// a copy's direction, or a pool. Any may be empty, and Name may join several with "and". Count is how many spans
	// there are, or how many kernels were launched.
	Name   string `json:"name"`
	Queue  string `json:"queue"`
	Region string `json:"region"`
	Count  int64  `json:"count"`
	// Replays is how many of those launches were of a whole graph or batch.
	Replays int64 `json:"replays"`
	// Slowest is the device that the others waited for, if that is the reason.
	Slowest *Slowest `json:"slowest"`
}

// part is a device in its process's window.
type part struct {
	*deviceIndex
	window   *window
	busyTime time.Duration
}

func breakDown(windows []*window) *Breakdown {
	if len(windows) == 0 {
		return nil
	}
	b := new(Breakdown)
	var parts []part
	for _, w := range windows {
		b.Steps, b.FirstStepIsSetUp = max(b.Steps, w.steps), b.FirstStepIsSetUp || w.firstStepIsSetUp
		b.LastStepIsLeftOut = b.LastStepIsLeftOut || w.lastStepIsLeftOut
		b.StepTime += w.length() / time.Duration(max(w.steps, 1)*len(windows))
		if start := w.parts[0].start; start-w.began > b.SetUp {
			b.SetUp, b.SetUpGrowth = start-w.began, w.devices[0].host.occupied.of(ReasonPoolGrowth).lengthBefore(start)
		}
		for _, d := range w.devices {
			parts = append(parts, part{d, w, d.busy.overlap(&w.timeSet)})
		}
	}
	slowest := slices.MaxFunc(parts, func(x, y part) int { return cmp.Compare(x.busyTime, y.busyTime) })
	lost := stalls{}
	for _, p := range parts {
		s := p.shares(slowest)
		b.Devices = append(b.Devices, DeviceShares{p.report.DeviceRef, s})
		b.Time, b.Compute, b.Exposed = b.Time+s.Time, b.Compute+s.Compute, b.Exposed+s.Exposed
		b.Fill, b.Idle = b.Fill+s.Fill, b.Idle+s.Idle
		for _, stall := range s.Lost {
			lost.add(stall.Reason, stall.Exposed, stall.Idle)
		}
	}
	b.Lost = lost.sorted()
	b.findLosses(lost, parts, slowest)
	return b
}

func (p part) shares(slowest part) Shares {
	w := &p.window.timeSet
	s := Shares{Time: w.length(), Compute: p.compute.overlap(w), Idle: w.length() - p.busyTime}
	s.Exposed = p.copies.overlap(w) - p.copies.intersect(&p.compute).overlap(w)
	s.Fill = p.busyTime - s.Compute - s.Exposed
	lost := stalls{}
	lost.measure(&p.underlying, w, w)
	if float64(p.busyTime) < balanced*float64(slowest.busyTime) {
		p.blameSlowest(lost, slowest)
	}
	s.Lost = lost.sorted()
	return s
}

// blameSlowest relabels the time in which the device waited and the slowest worked, as far as that one had more to do.
func (p part) blameSlowest(lost stalls, slowest part) {
	reasons := []Reason{ReasonNoKernel, ReasonEventWait, ReasonOrderWait, ReasonHostWait, ReasonStaging}
	if p.window != slowest.window {
		reasons = append(reasons, ReasonHostBusy) // a program's own MPI calls are not recorded
	}
	excess, working := slowest.busyTime-p.busyTime, slowest.busy.intersect(&p.window.timeSet)
	for _, reason := range reasons {
		moved := min(excess, p.underlying.idle.of(reason).overlap(working))
		lost.add(reason, 0, -moved)
		lost.add(ReasonSlowDevice, 0, moved)
		excess -= moved
	}
}

func (b *Breakdown) findLosses(lost stalls, parts []part, slowest part) {
	var short time.Duration
	var launches int64
	for _, p := range parts {
		inShort, kernels := p.shortKernels()
		short, launches = short+inShort, launches+kernels
	}
	lost.add(ReasonLaunchLatency, 0, short)
	var losses [2]*Loss
	ranked := lost.sorted()
	for i, s := range ranked[:min(len(ranked), len(losses))] {
		l := &Loss{Reason: s.Reason, Time: s.Exposed + s.Idle}
		switch l.Reason {
		case ReasonLaunchLatency:
			l.ShortKernels, l.Count, l.Replays = short, launches, countReplays(parts)
		case ReasonSlowDevice:
			imbalance := float64(slowest.busyTime) * float64(len(parts)) / float64(b.Time-b.Idle)
			l.Slowest = &Slowest{slowest.report.DeviceRef, slowest.busyTime, imbalance}
		default:
			l.findCulprit(parts)
		}
		losses[i] = l
	}
	b.LargestLoss, b.NextLoss = losses[0], losses[1]
}

func countReplays(parts []part) (replays int64) {
	for _, p := range parts {
		for _, s := range p.kernels {
			if s.Kind == KindReplay && p.window.has(s) {
				replays++
			}
		}
	}
	return replays
}

// shortKernels counts all the kernels, and measures the short ones if launching is what sets their pace.
func (p part) shortKernels() (short time.Duration, kernels int64) {
	var running timeSet
	for _, s := range p.kernels {
		if p.window.has(s) {
			if kernels++; s.End-s.Start < shortKernel || s.Submitted > 0 && s.End-s.Submitted < promptKernel {
				running.add(s.Start, s.End)
			}
		}
	}
	if waits := len(p.hostWait.intersect(&p.window.timeSet).parts); kernels < int64(waits)*kernelsPerWait {
		return 0, kernels
	}
	return running.overlap(&p.window.timeSet), kernels
}
