package timeline

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Report is what [Analyze] finds. Its JSON keys are stable: durations are whole nanoseconds, shares run from 0 to 1,
// lists are never null, and a figure that does not exist is null.
type Report struct {
	Sources   []Source `json:"sources"`
	Spans     int64    `json:"spans"`
	Dropped   int64    `json:"dropped"`   // the figures leave these spans out
	Truncated bool     `json:"truncated"` // some source is

	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	// Copies sums the copy time of every device.
	Copies
	Slowest *Slowest `json:"slowest"`

	SlowestRank *SlowestRank `json:"slowest_rank"`

	Breakdown *Breakdown `json:"breakdown"` // nil if no device had work, or some work is unseen

	Devices []DeviceReport `json:"devices"` // over the whole recording, in steps or not
	Steps   []StepReport   `json:"steps"`   // in order of their start
	Kernels []NameTotal    `json:"kernels"` // with replays and foreign work; longest total first
	Regions []NameTotal    `json:"regions"` // in host time; longest total first
	Traffic []Traffic      `json:"traffic"` // by source, then by the two devices
}

// Source describes one of the analysed traces.
type Source struct {
	Path      string `json:"path"`
	Rank      int    `json:"rank"`
	Ranks     int    `json:"ranks"` // in the whole job, or 0 if that is unknown
	Host      string `json:"host"`
	PID       int    `json:"pid"`
	Spans     int64  `json:"spans"`
	Dropped   int64  `json:"dropped"`
	Failed    int64  `json:"failed"` // those of Dropped whose work failed or never ended
	Truncated bool   `json:"truncated"`
	// Start and End enclose its spans and samples.
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	// InMPI is the time in which MPI moved the messages of a group, and RankWait that in which they had yet to be sent by
	// another rank.
	InMPI    time.Duration `json:"mpi_ns"`
	RankWait time.Duration `json:"rank_wait_ns"`
	// UnseenWork means that a device which seems idle may not be. The report then has no Breakdown, and nothing Slowest.
	UnseenWork bool `json:"unseen_work"`
	// Unedited means that devctl run made the recording, of a program that does not call gpuyard.
	Unedited bool `json:"unedited"`
}

// DeviceRef identifies a device among those of several traces.
type DeviceRef struct {
	Source int `json:"source"` // an index into Report.Sources
	Rank   int `json:"rank"`
	Device int `json:"device"`
}

// DeviceReport covers one device from the start of the recording to its end.
type DeviceReport struct {
	DeviceRef
	Name string `json:"name"`
	Activity

	HostWait           time.Duration `json:"host_wait_ns"` // the host was blocked on one of the device's queues
	Growths            int64         `json:"growths"`
	Growth             time.Duration `json:"growth_ns"`
	PeakLive           int64         `json:"peak_live_bytes"` // peaks are those of the samples
	PeakReserved       int64         `json:"peak_reserved_bytes"`
	PeakPinnedLive     int64         `json:"peak_pinned_live_bytes"`
	PeakPinnedReserved int64         `json:"peak_pinned_reserved_bytes"`

	// Kernels is the device's part of Report.Kernels.
	Kernels []NameTotal `json:"kernels"`
	// Regions counts the device's work that was submitted in the regions of each name, from whichever goroutine, and
	// totals the time for which it kept the device busy. The longest total is first.
	Regions []NameTotal `json:"regions"`
	// OrderWaits is the waits that were added to order the uses of a buffer. The longest total is first.
	OrderWaits []NameTotal `json:"order_waits"`
}

// StepReport covers the work submitted during one step. The nth step of a name is the same step on every rank.
type StepReport struct {
	Index int           `json:"index"`
	Name  string        `json:"name"`
	Start time.Duration `json:"start_ns"` // on the host: the earliest rank's start and the latest rank's end
	End   time.Duration `json:"end_ns"`
	// Copies sums the copy time of every device.
	Copies
	Slowest *Slowest     `json:"slowest"`
	Devices []StepDevice `json:"devices"` // those that had work
}

// StepDevice is one device's part in a step.
type StepDevice struct {
	DeviceRef
	Activity
}

// Slowest names the device that was busy for longest. It exists where at least two devices had work.
type Slowest struct {
	DeviceRef
	Busy      time.Duration `json:"busy_ns"`
	Imbalance float64       `json:"imbalance"` // Busy over the mean of the devices that had work
}

// Activity measures some work on one device. Time in which several spans run counts once.
type Activity struct {
	Start   time.Duration `json:"start_ns"` // on the device
	End     time.Duration `json:"end_ns"`
	Busy    time.Duration `json:"busy_ns"`    // any work ran; waiting is not work
	Compute time.Duration `json:"compute_ns"` // a kernel, a replay or foreign work ran
	Copies

	// An idle gap lies between two pieces of the device's work, and belongs to the piece that ends it.
	Idle       time.Duration `json:"idle_ns"`
	Gaps       int64         `json:"idle_gaps"`
	LongestGap time.Duration `json:"longest_gap_ns"`

	Upload         Transfer `json:"upload"`
	Download       Transfer `json:"download"`
	DeviceToDevice Transfer `json:"device_to_device"`

	Serialised []Stall `json:"serialised"` // divides Exposed and Idle among their reasons; largest first
}

// Copies divides the time in which copies ran.
type Copies struct {
	Copy    time.Duration `json:"copy_ns"`
	Hidden  time.Duration `json:"hidden_ns"`  // the device also ran a kernel, a replay or foreign work
	Exposed time.Duration `json:"exposed_ns"` // the rest
	Overlap *float64      `json:"overlap"`    // Hidden over Copy; nil without copies
}

// Transfer measures the copies in one direction.
type Transfer struct {
	Count          int64         `json:"count"`
	Bytes          int64         `json:"bytes"`
	Time           time.Duration `json:"time_ns"`
	BytesPerSecond float64       `json:"bytes_per_second"` // 0 if Time is
}

// Traffic measures the copies from one device's memory to another's, whatever their route. A staged copy counts once
// for each of its pieces, and for all the time in which any of its legs ran. It is also in the Download of the one
// device and the Upload of the other.
type Traffic struct {
	Source int `json:"source"` // an index into Report.Sources
	Rank   int `json:"rank"`
	From   int `json:"from"`
	To     int `json:"to"`
	Transfer
	StagedBytes int64 `json:"staged_bytes"` // the part of Bytes that went through host memory
}

// Stall is the time that a device lost for one reason.
type Stall struct {
	Reason  Reason        `json:"reason"`
	Exposed time.Duration `json:"exposed_ns"`
	Idle    time.Duration `json:"idle_ns"`
}

// Reason says why a copy ran with no kernel beside it, or why a device ran nothing.
type Reason string

// The reasons. Later releases may add more.
const (
	ReasonSameQueue  Reason = "same_queue"  // the kernel and the copy were in one queue
	ReasonEventWait  Reason = "event_wait"  // the work waited for an event, as the user asked
	ReasonOrderWait  Reason = "order_wait"  // the work waited for another queue's use of the same bytes
	ReasonPoolWait   Reason = "pool_wait"   // the work waited because the pool reused a busy block
	ReasonStaging    Reason = "staging"     // the work was held up by a staged copy
	ReasonHostWait   Reason = "host_wait"   // the host was blocked on a queue and had not submitted the work
	ReasonPoolGrowth Reason = "pool_growth" // the host was growing a pool and had not submitted the work
	ReasonHostBusy   Reason = "host_busy"   // the host was doing something else and had not submitted the work
	ReasonMPI        Reason = "mpi"         // the work waited for messages that were on their way
	ReasonRankWait   Reason = "rank_wait"   // the work waited for messages that another rank had yet to send
	ReasonNoKernel   Reason = "no_kernel"   // the device had no further kernel to run
	ReasonUnknown    Reason = "unknown"     // nothing recorded explains it

	// ReasonLaunchLatency is work on its way from the host, or from the command before it, to a free queue.
	ReasonLaunchLatency Reason = "launch_latency"
	// ReasonSlowDevice is a wait for a device that has more to do. Only a Breakdown has it.
	ReasonSlowDevice Reason = "slow_device"
)

// NameTotal adds up the spans of one name.
type NameTotal struct {
	Name  string        `json:"name"`
	Count int64         `json:"count"`
	Total time.Duration `json:"total_ns"`
}

// CheckOverlap returns an error unless at least percent (0 to 100) of all copy time was hidden. A recording without
// copies, or with dropped spans or a cut, proves nothing, and fails for any percent above 0.
func (r *Report) CheckOverlap(percent float64) error {
	switch {
	case !(percent >= 0 && percent <= 100):
		return fmt.Errorf("timeline: the least overlap must be from 0 to 100 per cent, not %v", percent)
	case percent == 0:
		return nil
	case r.Truncated:
		return errors.New("timeline: cannot judge overlap: the recording is truncated")
	case slices.ContainsFunc(r.Sources, func(s Source) bool { return s.Failed > 0 }):
		return errors.New("timeline: cannot judge overlap: some of the work failed or never ended")
	case r.Dropped > 0:
		return fmt.Errorf("timeline: cannot judge overlap: %d spans were dropped; raise timeline.spans", r.Dropped)
	case slices.ContainsFunc(r.Sources, func(s Source) bool { return s.UnseenWork }):
		return errors.New("timeline: cannot judge overlap: the program's own work was not recorded")
	case r.Copy == 0:
		return errors.New("timeline: cannot judge overlap: the recording has no copies")
	case 100*float64(r.Hidden) < percent*float64(r.Copy):
		// Rounded down, so that the message never shows the figure that was asked for.
		got := math.Floor(1000*float64(r.Hidden)/float64(r.Copy)) / 10
		return fmt.Errorf("timeline: %.1f%% of copy time was hidden, but %v%% is required", got, percent)
	}
	return nil
}
