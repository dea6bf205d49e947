package timelinetext

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/timeline"
)

// wording explains a reason: in a table, after "because" if that differs, and after "try".
type wording struct{ meaning, cause, remedy string }

var reasons = map[timeline.Reason]wording{
	timeline.ReasonSameQueue: {
		"the copy and the kernel shared a queue", "copies hold up the kernels behind them",
		"a queue of their own for the copies, with pinned memory",
	},
	timeline.ReasonEventWait: {
		"the next work waited for an event", "", "launching work that does not depend on it before the wait",
	},
	timeline.ReasonOrderWait: {
		"the next work waited for another queue's use of the same bytes", "",
		"narrower views (Slice), const parameters or ReadOnly, if the two commands share no byte that one writes",
	},
	timeline.ReasonPoolWait: {
		"the pool reused a block that was still busy", "", "keeping buffers between steps, or a larger pool.max",
	},
	timeline.ReasonStaging: {
		"a copy went through a staging buffer", "copies go through a staging buffer",
		"launching other work before the copy, pinned memory in place of pageable, or peer access (see devctl topo)",
	},
	timeline.ReasonHostWait: {
		"the host waited for a device, so it submitted late", "the device runs dry while the host waits",
		"keeping results on the device (ops, group.Dot), waiting less often, or submitting more work first",
	},
	timeline.ReasonPoolGrowth: {
		"the host was growing a pool", "the host stops to grow a pool",
		"a larger pool.initial or pinned.initial (see devctl tune), and look for buffers that are never freed",
	},
	timeline.ReasonHostBusy: {
		"the host was doing something else", "the host does other work before it submits more",
		"submitting first and working meanwhile; a CPU profile or Manager.Region shows what that work is",
	},
	timeline.ReasonLaunchLatency: {
		"work was on its way to the device", "launching takes longer than the work that it starts",
		"wrapping the whole step in Batch, or fewer and larger launches",
	},
	timeline.ReasonSlowDevice: {
		"another device had more to do", "", "giving that device less of the work",
	},
	timeline.ReasonMPI: {
		"messages were on their way in MPI", "",
		"group.ExchangeDuring, fewer reductions, or fewer ranks for this size of problem",
	},
	timeline.ReasonRankWait: {
		"another rank had yet to send its message", "", "giving the slowest rank less of the work (Layout.Shares)",
	},
	timeline.ReasonNoKernel: {
		"no kernel was left to run", "", "smaller pieces of work, so that the last is short",
	},
	timeline.ReasonUnknown: {
		"nothing that was recorded explains it", "submitted work starts late, for no reason that was recorded",
		"devctl info, to see whether another process uses the device",
	},
}

// uneditedRemedies replace those that name gpuyard's API, for a program under devctl run.
var uneditedRemedies = map[timeline.Reason]string{
	timeline.ReasonSameQueue: "a stream of their own for the copies, with pinned memory",
	timeline.ReasonStaging:   "launching other work before the copy, or pinned memory in place of pageable",
	timeline.ReasonHostWait:  "keeping results on the device, waiting or freeing less often, or submitting more first",
	timeline.ReasonHostBusy:  "submitting first and working meanwhile; a CPU profile shows what that work is",

	timeline.ReasonLaunchLatency: "a CUDA graph of the whole step, or fewer and larger launches",
}

func isUnedited(r *timeline.Report) bool {
	return !slices.ContainsFunc(r.Sources, func(s timeline.Source) bool { return !s.Unedited })
}

// remedy gives advice that the recorded program can take.
func remedy(r *timeline.Report, l *timeline.Loss) string {
	if text, found := uneditedRemedies[l.Reason]; found && isUnedited(r) {
		return text
	}
	switch {
	case l.Reason == timeline.ReasonLaunchLatency && !batchWouldHelp(r, l):
		return "fewer and larger launches"
	case l.Reason == timeline.ReasonHostWait && strings.HasPrefix(l.Region, groupPrefix):
		return "calling " + name(l.Region) + " less often, since it has to wait for the device"
	case l.Reason == timeline.ReasonRankWait && ranksWaitAlike(r):
		return "group.ExchangeDuring, fewer calls that wait for other ranks, or a card and cores for each rank alone"
	}
	return reasons[l.Reason].remedy
}

// Only CUDA gains from Batch. A replay stands for many launches, so a step with enough of them is batched already.
func batchWouldHelp(r *timeline.Report, l *timeline.Loss) bool {
	const launchesPerReplay = 4
	onCUDA := func(d timeline.DeviceReport) bool { return strings.HasPrefix(d.Name, "cuda:") }
	return slices.ContainsFunc(r.Devices, onCUDA) && l.Replays*launchesPerReplay < l.Count
}

func reasonName(r timeline.Reason) string { return strings.ReplaceAll(string(r), "_", " ") }

// byIdle gives the stalls that have idle time, the most first.
func byIdle(stalls []timeline.Stall) []timeline.Stall {
	stalls = slices.DeleteFunc(slices.Clone(stalls), func(s timeline.Stall) bool { return s.Idle == 0 })
	slices.SortStableFunc(stalls, func(a, b timeline.Stall) int { return cmp.Compare(b.Idle, a.Idle) })
	return stalls
}
