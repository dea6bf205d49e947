package timeline

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// plant makes ten steps of a period each, after a second of set-up. Its spans' times are microseconds within a step.
func plant(period time.Duration, spans ...Span) *Trace {
	t := &Trace{
		Devices: []Device{{Queues: []Queue{{0, "compute"}, {1, "copy"}}}},
		Spans:   []Span{on(HostLane, KindGrowth, 0, time.Second/2), on(0, KindUpload, time.Second/2, time.Second*3/4)},
	}
	for i := range time.Duration(10) {
		at := time.Second + i*period*us
		t.Spans = append(t.Spans, step("s", at, at+period*us))
		for _, s := range spans {
			s.Start, s.End, s.Submitted, s.Seq = at+s.Start*us, at+s.End*us, at+s.Submitted*us, 1
			if s.Kind.timedOnHost() {
				s.Submitted, s.Seq = 0, 0
			}
			t.Spans = append(t.Spans, s)
		}
	}
	return t
}

func (s Span) named(name string) Span { s.Name = name; return s }

func launches(n, every, length time.Duration) (spans []Span) {
	for i := range n {
		spans = append(spans, on(0, KindKernel, (i+1)*every-length, (i+1)*every).submitted(i*every))
	}
	return spans
}

func TestPlantedFaultsAreTheLargestLoss(t *testing.T) {
	secondIsSlow := Loss{
		Reason: ReasonSlowDevice, Time: 8000 * us, Slowest: &Slowest{DeviceRef{Device: 1}, 10000 * us, 10. / 6},
	}
	for name, c := range map[string]struct {
		trace *Trace
		want  Loss
	}{
		"launch-bound": {plant(1600, launches(100, 16, 4)...), Loss{
			Reason: ReasonLaunchLatency, Time: 16000 * us, ShortKernels: 4000 * us, Count: 1000,
		}},
		"launch-bound, with the latency inside the kernels' spans": {plant(1200, launches(100, 12, 12)...), Loss{
			Reason: ReasonLaunchLatency, Time: 12000 * us, ShortKernels: 12000 * us, Count: 1000,
		}},
		"one slow device, behind an event": {
			plant(1000, on(0, KindKernel, 0, 200), on(0, KindWait, 200, 1000).because(CauseEvent),
				on(0, KindKernel, 0, 1000).onDevice(1)),
			secondIsSlow,
		},
		"one slow device, behind Sync": {
			plant(1000, on(0, KindKernel, 0, 200), on(0, KindKernel, 0, 1000).onDevice(1),
				on(0, KindHostWait, 2, 1000).onDevice(1)),
			secondIsSlow,
		},
		"equal devices that the host runs in turn": {
			plant(1000, on(0, KindKernel, 0, 500).submitted(0), on(0, KindHostWait, 0, 500).named("Sync"),
				on(0, KindKernel, 500, 1000).submitted(500).onDevice(1), on(0, KindHostWait, 500, 999).onDevice(1)),
			Loss{Reason: ReasonHostWait, Time: 9500 * us, Name: "Sync", Queue: "compute", Count: 10},
		},
		"copies on the compute queue": {
			plant(1000, on(0, KindUpload, 0, 400).moving(1<<24), on(0, KindKernel, 400, 1000),
				on(0, KindHostWait, 2, 1000)),
			Loss{Reason: ReasonSameQueue, Time: 4000 * us, Name: "upload", Queue: "compute", Count: 10},
		},
		"a staged copy that the next kernel waits for": {
			plant(1000, on(1, KindUpload, 0, 400).because(CauseStaging), on(0, KindWait, 0, 400).because(CauseEvent),
				on(0, KindKernel, 400, 1000)),
			Loss{Reason: ReasonStaging, Time: 4000 * us},
		},
		"pool growth": {
			plant(1000, on(HostLane, KindGrowth, 0, 700), on(0, KindKernel, 700, 1000).submitted(700)),
			Loss{Reason: ReasonPoolGrowth, Time: 7000 * us, Name: "growth", Count: 10},
		},
		"a sum on the host": {
			plant(50, on(0, KindKernel, 8, 30).submitted(0), on(0, KindRegion, 2, 49).named("dot"),
				on(0, KindHostWait, 3, 45).named("Download"), on(0, KindDownload, 34, 40).moving(8).submitted(4)),
			Loss{Reason: ReasonHostWait, Time: 262 * us, Name: "Download", Queue: "compute", Region: "dot", Count: 10},
		},
		"a sum that also goes back to the device": {
			plant(50, on(0, KindKernel, 0, 20).submitted(0), on(0, KindHostWait, 3, 35).named("Download"),
				on(0, KindHostWait, 35, 50).named("Upload")),
			Loss{Reason: ReasonHostWait, Time: 270 * us, Name: "Download and Upload", Queue: "compute", Count: 19},
		},
		"work on the host": {
			plant(1000, on(0, KindRegion, 0, 900).named("all"), on(0, KindRegion, 10, 600).named("output"),
				on(0, KindKernel, 600, 1000).submitted(600)),
			Loss{Reason: ReasonHostBusy, Time: 6000 * us, Region: "output", Count: 10},
		},
	} {
		r := Analyze(c.trace)
		requireConsistent(t, r)
		assert.Equal(t, &c.want, r.Breakdown.LargestLoss, name)
		assert.Equal(t, []time.Duration{time.Second, time.Second / 2},
			[]time.Duration{r.Breakdown.SetUp, r.Breakdown.SetUpGrowth}, name)
	}
}

func TestLaunchLatencyIsToldFromWhatWasNotRecorded(t *testing.T) {
	r := Analyze(plant(5000, on(0, KindKernel, 5, 100).submitted(0), on(0, KindKernel, 105, 200).submitted(100),
		on(0, KindKernel, 4200, 5000).submitted(200)))
	assert.Equal(t, []Stall{{ReasonUnknown, 0, 39000 * us}, {ReasonLaunchLatency, 0, 1100 * us}}, r.Breakdown.Lost)
	assert.Equal(t, []Stall{{ReasonUnknown, 0, 3900 * us}, {ReasonLaunchLatency, 0, 110 * us}},
		r.Steps[1].Devices[0].Serialised)
}

func TestARankThatWaitsInMPIBlamesTheSlowRank(t *testing.T) {
	fast := plant(1000, on(0, KindKernel, 0, 400).submitted(0))
	slow := plant(1000, on(0, KindKernel, 0, 1000).submitted(0))
	slow.Rank = 1
	loss := Analyze(fast, slow).Breakdown.LargestLoss
	assert.Equal(t, ReasonSlowDevice, loss.Reason)
	assert.Equal(t, 1, loss.Slowest.Rank)
}

func TestSetUpIsKeptApart(t *testing.T) {
	trace := plant(100, on(0, KindKernel, 0, 100))
	b := Analyze(trace).Breakdown
	assert.Equal(t, Shares{Time: 1000 * us, Compute: 1000 * us, Lost: []Stall{}}, b.Shares)
	assert.Equal(t, 100*us, b.StepTime)
	assert.Nil(t, b.LargestLoss)

	trace.Spans[2].Start = 0 // the first step now holds the growth and the upload
	trace.Spans[len(trace.Spans)-2].End += time.Hour
	slowStart := Analyze(trace).Breakdown
	assert.True(t, slowStart.FirstStepIsSetUp)
	assert.Equal(t, 9, slowStart.Steps)
	assert.Equal(t, 900*us, slowStart.Time, "a last step that is left open ends with its work")

	results := on(0, KindDownload, time.Minute, time.Hour).submitted(time.Minute)
	slowEnd := analyse(append(slices.Clone(trace.Spans), results)...).Breakdown
	assert.True(t, slowEnd.LastStepIsLeftOut)
	assert.Equal(t, Shares{Time: 800 * us, Compute: 800 * us, Lost: []Stall{}}, slowEnd.Shares)

	var unmarked []Span
	for _, s := range trace.Spans {
		if s.Kind != KindStep {
			unmarked = append(unmarked, s)
		}
	}
	assert.Equal(t, b.Shares, analyse(unmarked...).Breakdown.Shares)
}

func TestRegionsAndKernelsAreMeasuredOnEachDevice(t *testing.T) {
	r := analyse(
		on(0, KindRegion, 1, 5).named("outer"), on(0, KindRegion, 2, 4).named("outer"),
		on(0, KindRegion, 3, 4).named("inner"),
		on(0, KindKernel, 100, 200).submitted(2), on(1, KindUpload, 150, 250).submitted(3),
		on(0, KindKernel, 300, 400).submitted(5), on(0, KindKernel, 10, 17).submitted(4).onDevice(2),
	)
	assert.Equal(t, []NameTotal{{"outer", 2, 150}, {"inner", 1, 100}}, r.Devices[0].Regions)
	assert.Equal(t, []NameTotal{{"outer", 1, 7}}, r.Devices[1].Regions)
	assert.Equal(t, []NameTotal{{"kernel", 2, 200}}, r.Devices[0].Kernels)
	assert.Equal(t, []NameTotal{{"kernel", 1, 7}}, r.Devices[1].Kernels)
}

func TestAStagedCopyCountsOnceAsTrafficOfItsPair(t *testing.T) {
	between := func(s Span, from, to int) Span { s.Between = Pair{from, to}; return s.moving(100) }
	r := analyse(
		between(on(0, KindDownload, 10, 20).because(CauseStaging), 0, 1),
		between(on(1, KindWait, 20, 25).because(CauseStaging), 0, 1),
		between(on(0, KindUpload, 25, 30).because(CauseStaging).onDevice(1), 0, 1),
		between(on(0, KindCopy, 40, 50), 1, 0), on(0, KindCopy, 50, 60).moving(7),
	)
	require.Equal(t, []Traffic{
		{From: 0, To: 1, Transfer: Transfer{1, 100, 20, 5e9}, StagedBytes: 100},
		{From: 1, To: 0, Transfer: Transfer{1, 100, 10, 10e9}},
	}, r.Traffic)
	assert.Equal(t, []int64{100, 107}, []int64{r.Devices[0].Download.Bytes, r.Devices[0].DeviceToDevice.Bytes})
}
