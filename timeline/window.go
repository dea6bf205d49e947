package timeline

import (
	"slices"
	"time"
)

const (
	// The first or the last step is left out if there are at least leastRepeats others, and it takes oddFactor times
	// as long as nine in ten of them.
	leastRepeats = 3
	oddFactor    = 3
)

// window is the time of one process that is not set-up.
type window struct {
	timeSet
	devices                             []*deviceIndex // those that worked in it
	began                               time.Duration  // the start of the recording
	steps                               int
	firstStepIsSetUp, lastStepIsLeftOut bool
}

// newWindow returns nil if the devices did nothing that took time. The steps are in order of their start.
func newWindow(devices []*deviceIndex, steps []localStep, began time.Duration) *window {
	w := &window{began: began}
	if w.coverSteps(devices, steps); w.length() == 0 {
		*w = window{began: began}
		w.coverKernels(devices)
	}
	for _, d := range devices {
		if d.busy.overlap(&w.timeSet) > 0 {
			w.devices = append(w.devices, d)
		}
	}
	if len(w.devices) == 0 {
		return nil
	}
	return w
}

// nothing is the extent of no work. Including anything in it gives that thing's own extent.
var nothing = interval{forever, -forever}

func (v *interval) include(s *Span) { *v = interval{min(v.start, s.Start), max(v.end, s.End)} }

// coverSteps takes each step from its start on the host until both the host and the devices have finished it.
func (w *window) coverSteps(devices []*deviceIndex, steps []localStep) {
	ran := slices.Repeat([]interval{nothing}, len(steps))
	for _, d := range devices {
		for _, s := range d.work {
			if n := stepOf(steps, s); n >= 0 {
				ran[n].include(s)
			}
		}
	}
	hasWork := func(v interval) bool { return v != nothing }
	first := slices.IndexFunc(ran, hasWork)
	if first < 0 {
		return
	}
	steps, ran = steps[first:], ran[first:]
	for !hasWork(ran[len(ran)-1]) {
		steps, ran = steps[:len(steps)-1], ran[:len(ran)-1]
	}
	covered := make([]interval, len(steps))
	for i, step := range steps {
		covered[i] = interval{step.start, max(step.end, ran[i].end)}
	}
	// The last step is often left open while the program fetches and writes its results.
	covered[len(covered)-1].end = ran[len(ran)-1].end
	took := durations(covered)
	if w.firstStepIsSetUp = isOdd(took[0], took[1:max(1, len(took)-1)]); w.firstStepIsSetUp {
		covered, ran, took = covered[1:], ran[1:], took[1:]
	}
	if last := len(took) - 1; isOdd(took[last], took[:last]) {
		covered, w.lastStepIsLeftOut = covered[:last], true
	}

	// The host may begin the steps while the devices are still at work on the set-up.
	start := covered[0].start
	for _, d := range devices {
		for _, s := range d.work {
			if submittedOrStart(s) < covered[0].start {
				start = max(start, min(s.End, ran[0].start))
			}
		}
	}
	for _, v := range covered {
		w.add(max(v.start, start), v.end)
	}
	w.steps = len(covered)
}

// durations gives the time that each step adds to those before it.
func durations(steps []interval) (took []time.Duration) {
	reached := steps[0].start
	for _, v := range steps {
		took = append(took, max(0, v.end-max(v.start, reached)))
		reached = max(reached, v.end)
	}
	return took
}

func isOdd(step time.Duration, others []time.Duration) bool {
	return len(others) >= leastRepeats && step > oddFactor*slices.Sorted(slices.Values(others))[len(others)*9/10]
}

// coverKernels is for a recording with no steps. If its kernels are many, what comes before and after them is set-up.
func (w *window) coverKernels(devices []*deviceIndex) {
	all, kernels, repeats := nothing, nothing, false
	for _, d := range devices {
		repeats = repeats || len(d.kernels) > leastRepeats
		for _, s := range d.work {
			if all.include(s); isCompute(s) {
				kernels.include(s)
			}
		}
	}
	if repeats {
		all = kernels
	}
	w.add(all.start, all.end)
}

// has reports whether s started in the window.
func (w *window) has(s *Span) bool {
	inside, _ := w.at(s.Start)
	return inside
}
