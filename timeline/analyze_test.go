package timeline

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// on makes a span of device 0 that was submitted at time 1.
func on(queue int, kind Kind, start, end time.Duration) Span {
	return Span{Queue: queue, Kind: kind, Name: kind.String(), Start: start, End: end, Submitted: 1}
}

func step(name string, start, end time.Duration) Span {
	return Span{Device: AllDevices, Kind: KindStep, Name: name, Start: start, End: end}
}

func (s Span) submitted(at time.Duration) Span { s.Submitted = at; return s }
func (s Span) because(c Cause) Span            { s.Cause = c; return s }
func (s Span) moving(bytes int64) Span         { s.Bytes = bytes; return s }
func (s Span) onDevice(id int) Span            { s.Device = id; return s }

func analyse(spans ...Span) *Report { return Analyze(&Trace{Spans: spans}) }

func TestAPipelineIsMeasuredAsComputedByHand(t *testing.T) {
	r := analyse(
		on(0, KindUpload, 10, 20).moving(100), on(0, KindKernel, 20, 35), on(0, KindDownload, 35, 45).moving(50),
		on(1, KindUpload, 20, 30).moving(100), on(1, KindKernel, 35, 50), on(1, KindDownload, 50, 60).moving(50),
		on(1, KindFill, 64, 70), on(1, KindFill, 71, 72),
	)
	assert.Equal(t, Activity{
		Start: 10, End: 72, Busy: 57, Compute: 30, Idle: 5, Gaps: 2, LongestGap: 4,
		Copies:     Copies{Copy: 40, Hidden: 20, Exposed: 20, Overlap: new(0.5)},
		Upload:     Transfer{Count: 2, Bytes: 200, Time: 20, BytesPerSecond: 10e9},
		Download:   Transfer{Count: 2, Bytes: 100, Time: 20, BytesPerSecond: 5e9},
		Serialised: []Stall{{ReasonSameQueue, 20, 0}, {ReasonUnknown, 0, 5}},
	}, r.Devices[0].Activity)
	assert.Equal(t, []NameTotal{{"kernel", 2, 30}}, r.Kernels)
	assert.Nil(t, r.Slowest)
}

func TestOnlyComputeOnTheSameDeviceHidesACopy(t *testing.T) {
	for kind, want := range map[Kind]time.Duration{
		KindKernel: 4, KindReplay: 4, KindForeign: 4, KindFill: 0, KindDownload: 0, KindWait: 0, KindHostWait: 0,
	} {
		assert.Equal(t, want, analyse(on(0, KindCopy, 10, 20), on(1, kind, 16, 30)).Hidden, kind)
	}
	assert.Zero(t, analyse(on(0, KindCopy, 10, 20), on(1, KindKernel, 10, 20).onDevice(1)).Hidden)
}

func TestSerialisedWorkIsTracedToItsReason(t *testing.T) {
	upload, kernel := on(1, KindUpload, 10, 20), on(0, KindKernel, 20, 30)
	late := kernel.submitted(20)
	for name, c := range map[string]struct {
		spans []Span
		want  []Stall
	}{
		"one queue, even if the host also waits": {
			[]Span{on(0, KindUpload, 10, 20), late, on(0, KindHostWait, 2, 20), on(0, KindDownload, 30, 35)},
			[]Stall{{ReasonSameQueue, 15, 0}},
		},
		"the user's wait": {
			[]Span{upload, on(0, KindWait, 2, 20).because(CauseEvent), kernel}, []Stall{{ReasonEventWait, 10, 0}},
		},
		"the pool's wait, then latency": {
			[]Span{upload, on(0, KindWait, 2, 17).because(CausePool), kernel},
			[]Stall{{ReasonPoolWait, 7, 0}, {ReasonUnknown, 3, 0}},
		},
		"a wait on a queue that has no kernel": {
			[]Span{upload, on(2, KindWait, 2, 20), kernel}, []Stall{{ReasonUnknown, 10, 0}},
		},
		"the host waits, then dawdles": {
			[]Span{upload, on(1, KindHostWait, 2, 21), on(0, KindKernel, 26, 30).submitted(25)},
			[]Stall{{ReasonHostWait, 10, 1}, {ReasonHostBusy, 0, 4}, {ReasonUnknown, 0, 1}},
		},
		"the host waits for another device": {
			[]Span{upload, on(0, KindHostWait, 2, 20).onDevice(1), late}, []Stall{{ReasonHostWait, 10, 0}},
		},
		"a host wait after the submission": {
			[]Span{upload, on(1, KindHostWait, 2, 30), kernel}, []Stall{{ReasonUnknown, 10, 0}},
		},
		"a staged copy": {[]Span{upload.because(CauseStaging), late}, []Stall{{ReasonStaging, 10, 0}}},
		"gaps within a staged copy": {
			[]Span{on(1, KindUpload, 5, 8).because(CauseStaging), upload.because(CauseStaging), late},
			[]Stall{{ReasonStaging, 13, 2}},
		},
		"a staged copy that was asked for late": {
			[]Span{on(0, KindKernel, 2, 4), upload.because(CauseStaging).submitted(9), late},
			[]Stall{{ReasonStaging, 10, 1}, {ReasonHostBusy, 0, 5}},
		},
		"pool growth": {[]Span{upload, on(HostLane, KindGrowth, 2, 20), late}, []Stall{{ReasonPoolGrowth, 10, 0}}},
		"no submission times": {
			[]Span{upload, on(1, KindHostWait, 2, 16), kernel.submitted(0)},
			[]Stall{{ReasonHostWait, 6, 0}, {ReasonUnknown, 4, 0}},
		},
		"a last copy that waited for the last kernel": {
			[]Span{kernel, on(1, KindWait, 2, 30).because(CauseEvent), on(1, KindDownload, 30, 38)},
			[]Stall{{ReasonEventWait, 8, 0}},
		},
		"a copy that outlasts the last kernel": {
			[]Span{kernel, on(1, KindDownload, 25, 38)}, []Stall{{ReasonNoKernel, 8, 0}},
		},
		"no kernels": {[]Span{upload}, []Stall{{ReasonNoKernel, 10, 0}}},
	} {
		assert.Equal(t, c.want, analyse(c.spans...).Devices[0].Serialised, name)
	}
}

func TestWorkBelongsToTheStepThatSubmittedIt(t *testing.T) {
	r := analyse(
		step("a", 1, 5), step("b", 5, 9), step("c", 9, 200),
		on(0, KindKernel, 10, 50).submitted(4),
		on(1, KindUpload, 40, 60).submitted(5),
		on(0, KindKernel, 63, 70).submitted(0),
		on(0, KindKernel, 210, 220).submitted(200),
	)
	require.Len(t, r.Steps, 3)
	a, b, c := r.Steps[0].Devices[0], r.Steps[1].Devices[0], r.Steps[2].Devices[0]
	assert.Equal(t, []time.Duration{40, 20, 7}, []time.Duration{a.Busy, b.Busy, c.Busy})
	assert.Equal(t, Copies{20, 10, 10, new(0.5)}, r.Steps[1].Copies, "another step's kernel hides it")
	assert.Equal(t, time.Duration(3), c.Idle)
	assert.Equal(t, time.Duration(67), r.Devices[0].Busy, "work outside steps counts in the whole")
}

func TestStepsAreMatchedAcrossRanksAndNameTheSlowestDevice(t *testing.T) {
	r := Analyze(
		&Trace{Dropped: 2, Spans: []Span{
			step("load", 1, 5), step("solve", 10, 50), step("solve", 50, 99),
			on(0, KindKernel, 10, 40).submitted(10), on(0, KindKernel, 50, 60).submitted(50),
		}},
		&Trace{Header: Header{Rank: 1}, Dropped: 3, Truncated: true, Spans: []Span{
			step("solve", 8, 45), step("solve", 45, 90),
			on(0, KindKernel, 10, 20).submitted(10), on(0, KindKernel, 50, 90).submitted(50),
		}},
	)
	require.Len(t, r.Steps, 3)
	assert.Empty(t, r.Steps[0].Devices)
	assert.Equal(t, []time.Duration{8, 50}, []time.Duration{r.Steps[1].Start, r.Steps[1].End})
	assert.Equal(t, &Slowest{DeviceRef{}, 30, 1.5}, r.Steps[1].Slowest)
	assert.Equal(t, &Slowest{DeviceRef{Source: 1, Rank: 1}, 40, 1.6}, r.Steps[2].Slowest)
	assert.Equal(t, 1, r.Slowest.Rank)
	assert.Equal(t, int64(5), r.Dropped)
	assert.True(t, r.Truncated)
}

func TestAnEmptyReportHasListsAndNoOverlap(t *testing.T) {
	got, err := json.Marshal(Analyze())
	require.NoError(t, err)
	assert.JSONEq(t, `{"sources":[],"spans":0,"dropped":0,"truncated":false,"start_ns":0,"end_ns":0,"copy_ns":0,
		"hidden_ns":0,"exposed_ns":0,"overlap":null,"slowest":null,"devices":[],"steps":[],"kernels":[],"regions":[],
		"traffic":[],"breakdown":null,"slowest_rank":null}`, string(got))
}

func TestCheckOverlapPassesOnlyOnEvidence(t *testing.T) {
	r := analyse(on(0, KindUpload, 0, 100), on(1, KindKernel, 0, 57))
	assert.NoError(t, r.CheckOverlap(57))
	assert.ErrorContains(t, r.CheckOverlap(57.5), "57.0% of copy time was hidden, but 57.5% is required")
	for _, bad := range []float64{-1, 101, math.NaN()} {
		assert.ErrorContains(t, r.CheckOverlap(bad), "from 0 to 100")
	}
	r.Dropped = 4
	assert.ErrorContains(t, r.CheckOverlap(1), "4 spans were dropped")
	r.Truncated = true
	assert.ErrorContains(t, r.CheckOverlap(1), "truncated")
	assert.NoError(t, r.CheckOverlap(0))
	assert.ErrorContains(t, analyse().CheckOverlap(1), "no copies")
}

// requireConsistent checks that the parts of each figure add up to it.
func requireConsistent(t require.TestingT, r *Report) {
	var all []Activity
	for _, d := range r.Devices {
		require.Equal(t, d.End-d.Start, d.Busy+d.Idle)
		all = append(all, d.Activity)
	}
	for _, s := range r.Steps {
		for _, d := range s.Devices {
			all = append(all, d.Activity)
		}
	}
	if b := r.Breakdown; b != nil {
		all = append(all, Activity{Copies: Copies{Exposed: b.Exposed}, Idle: b.Idle, Serialised: b.Lost})
		require.Equal(t, b.Time, b.Compute+b.Exposed+b.Fill+b.Idle)
		require.GreaterOrEqual(t, min(b.Fill, b.Idle, b.SetUp), time.Duration(0))
	}
	for _, a := range all {
		var sum Stall
		for _, s := range a.Serialised {
			sum.Exposed += s.Exposed
			sum.Idle += s.Idle
		}
		require.Equal(t, Stall{Exposed: a.Exposed, Idle: a.Idle}, sum)
		require.GreaterOrEqual(t, a.Exposed, time.Duration(0))
	}
}

func TestFiguresMatchACountOfEveryNanosecond(t *testing.T) {
	const limit = 120
	rapid.Check(t, func(t *rapid.T) {
		spans := rapid.SliceOfN(anySpan(limit), 0, 40).Draw(t, "spans")
		r := analyse(spans...)
		requireConsistent(t, r)
		for _, d := range r.Devices {
			var busy, copying, hidden time.Duration
			for now := range time.Duration(limit) {
				running := func(kinds ...Kind) time.Duration {
					if slices.ContainsFunc(spans, func(s Span) bool {
						return s.Device == d.Device && s.Start <= now && now < s.End && slices.Contains(kinds, s.Kind)
					}) {
						return 1
					}
					return 0
				}
				compute := running(KindKernel, KindReplay, KindForeign)
				copies := running(KindUpload, KindDownload, KindCopy)
				busy += max(compute, copies, running(KindFill))
				copying += copies
				hidden += min(compute, copies)
			}
			require.Equal(t, []time.Duration{busy, copying, hidden}, []time.Duration{d.Busy, d.Copy, d.Hidden})
		}
		require.Equal(t, r, analyse(rapid.Permutation(spans).Draw(t, "order")...), "the order of arrival matters")
	})
}

// pipeline has a copy in every step that outlasts all the kernels, which would make a naive analysis quadratic.
func pipeline(steps time.Duration) []Span {
	var spans []Span
	for i := range steps {
		at := 100 * (i + 1)
		spans = append(spans, step("s", at, at+100), on(0, KindKernel, at, at+50).submitted(at),
			on(1, KindUpload, at, 100*(steps+1)).submitted(at), on(0, KindHostWait, at+10, at+70))
	}
	return spans
}

func BenchmarkAnalyze(b *testing.B) {
	for _, steps := range []time.Duration{2500, 25_000, 250_000} {
		b.Run(fmt.Sprint(4*int(steps), " spans"), func(b *testing.B) {
			spans := pipeline(steps)
			for b.Loop() {
				analyse(spans...)
			}
		})
	}
}
