package devmgr_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/timeline"
)

// countedLab is a lab that counts its driver's calls by name.
type countedLab struct {
	*lab
	counts map[string]*atomic.Int64
}

// onCUDA runs f on a real card, if there is one, and on the double.
func onCUDA(t *testing.T, f func(countedLab)) {
	run := func(l *lab) {
		counts := map[string]*atomic.Int64{}
		for _, name := range []string{"Launch", "Replay", "NewGraph", "Graph.Update", "Graph.Close", "Do", "Intercept"} {
			counts[name] = new(atomic.Int64)
		}
		f(countedLab{newLabWith(l.T, l.cfg, func(call devmgr.DriverCall) error {
			if count := counts[call.Name]; count != nil {
				count.Add(1)
			}
			return nil
		}), counts})
	}
	labsOn(t, []string{testrig.CUDA}, run)
	labOnDouble(t, "double", cudadouble.Options{Devices: 1}, run)
}

// during gives the calls that f makes.
func (l countedLab) during(f func()) map[string]int64 {
	made := map[string]int64{}
	for _, count := range l.counts {
		count.Store(0)
	}
	f()
	for name, count := range l.counts {
		if n := count.Load(); n != 0 {
			made[name] = n
		}
	}
	return made
}

// eventually repeats a batch until it makes the wanted calls. One that is interrupted for a millisecond makes others.
func (l countedLab) eventually(want map[string]int64, batch func()) {
	l.Helper()
	var got map[string]int64
	for try := 0; try < 200 && !assert.ObjectsAreEqual(want, got); try++ {
		got = l.during(batch)
	}
	assert.Equal(l, want, got)
}

// eachLabAndTheDouble is eachLab that also runs on the double, since only CUDA holds commands back.
func eachLabAndTheDouble(t *testing.T, f func(*lab)) {
	eachLab(t, f)
	labOnDouble(t, "double", cudadouble.Options{Devices: 1}, f)
}

func TestABatchWhoseValuesRangesBuffersAndCommandsVaryChangesNoResult(t *testing.T) {
	eachLabAndTheDouble(t, func(l *lab) {
		const n = 300
		random, add := rand.New(rand.NewPCG(1, 2)), l.kernel(l.q, "add")
		want := noise[uint32](n)
		state := holding(l, l.q, want)
		step := func() error {
			for round := range 12 {
				lo, hi, by := random.IntN(n/2), n/2+1+random.IntN(n/2), random.Uint32()
				scratch, err := devmgr.Alloc[uint32](l.q, hi-lo)
				l.ok(err, devmgr.Fill(l.q, scratch, by), devmgr.Copy(l.q, state.Slice(0, 1), scratch.Slice(0, 1)))
				l.ok(launchAdd(l.q, add, scratch, state.Slice(lo, hi), by), devmgr.Copy(l.q, state.Slice(lo, hi), scratch))
				want[0] = by
				copy(want[lo:], plus(want[lo:hi], by))
				if l.ok(scratch.Free()); round == 8 && contents(l, l.q, state.Slice(0, 1))[0]%2 == 0 {
					l.add(l.q, state, state, 1)
					want = plus(want, 1)
				}
			}
			return nil
		}
		for i := range 30 {
			if l.ok(l.q.Batch(step)); i%10 == 9 {
				same(l, want, contents(l, l.side, state))
				l.ok(l.d.Trim())
			}
		}
	})
}

func TestABatchThatRepeatsIsOneGraphOfWhichOnlyWhatDiffersIsUpdated(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b, steps, want := holding(l.lab, l.q, []uint32{0}), uint32(0), uint32(0)
		batch := func() {
			steps++
			l.ok(l.q.Batch(func() error {
				for i := range 20 {
					by := map[bool]uint32{true: steps, false: 1}[i%5 == 0]
					l.add(l.q, b, b, by)
					want += by
				}
				return nil
			}))
		}
		l.eventually(map[string]int64{"Replay": 2, "Graph.Update": 4}, batch)
		assert.Equal(l, []uint32{want}, contents(l.lab, l.q, b))
	})
}

func TestAQueueKeepsABoundedNumberOfGraphs(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b, other := holding(l.lab, l.q, []uint32{0}), allocate[uint32](l.lab, l.q, 1)
		made := l.during(func() {
			for shape := range 3 * 300 {
				l.ok(l.q.Batch(func() error {
					for bit := range 9 {
						if shape/3>>bit&1 == 0 {
							l.add(l.q, b, b, 1)
						} else {
							l.ok(devmgr.Copy(l.q, other, b))
						}
					}
					return nil
				}))
			}
		})
		assert.Greater(l, made["NewGraph"], int64(100))
		assert.LessOrEqual(l, made["NewGraph"]-made["Graph.Close"], int64(256))
	})
}

// insideAWarmBatch calls f, several times, where five launches that add 1 to b are likely to be held back.
func (l *lab) insideAWarmBatch(b devmgr.Buffer[uint32], f func(total uint32)) {
	l.ok(devmgr.Fill(l.q, b, 0))
	for round := range uint32(5) {
		l.ok(l.q.Batch(func() error {
			for range 5 {
				l.add(l.q, b, b, 1)
			}
			f(5 * (round + 1))
			return nil
		}))
	}
}

func TestWhateverNeedsWhatABatchHoldsSubmitsIt(t *testing.T) {
	eachLabAndTheDouble(t, func(l *lab) {
		b, timer := allocate[uint32](l, l.q, 1), l.newTimer(l.q)
		unordered := func() uint32 { return contents(l, l.side, b.Unordered())[0] }
		for name, read := range map[string]func() uint32{
			"Download":                 func() uint32 { return contents(l, l.q, b)[0] },
			"another queue's Download": func() uint32 { return contents(l, l.side, b)[0] },
			"After":                    func() uint32 { l.ok(l.side.After(l.q)); return unordered() },
			"another goroutine's Sync": func() uint32 {
				l.ok(l.returns("Sync", func() error { return l.q.Sync(l.Context()) }))
				return unordered()
			},
			"a timer": func() uint32 {
				l.ok(timer.Start(), timer.Stop(), errorOf(timer.Elapsed(background)))
				return unordered()
			},
			"Export": func() uint32 { addressOf(l, b); return unordered() },
		} {
			l.insideAWarmBatch(b, func(total uint32) { assert.Equal(l, total, read(), name) })
		}
	})
}

func TestABatchHoldsNothingWhileItsFunctionDoesSomethingElse(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b := allocate[uint32](l.lab, l.q, 1)
		l.insideAWarmBatch(b, func(total uint32) {
			l.ok(l.returns("polling", func() error {
				for contents(l.lab, l.side, b.Unordered())[0] != total {
					runtime.Gosched()
				}
				return nil
			}))
		})
	})
}

func TestWhatABatchHasSubmittedRunsThoughItsFunctionFailsOrPanics(t *testing.T) {
	eachLabAndTheDouble(t, func(l *lab) {
		b, mine := holding(l, l.q, []uint32{0}), errors.New("the step failed")
		five := func() {
			for range 5 {
				l.add(l.q, b, b, 1)
			}
		}
		for range 4 {
			assert.Same(l, mine, l.q.Batch(func() error { five(); return mine }))
			assert.PanicsWithValue(l, mine, func() { _ = l.q.Batch(func() error { five(); panic(mine) }) })
		}
		l.ok(l.q.Batch(func() error {
			five()
			refusal(l, devmgr.Fill(l.q, b.Slice(0, 2), 0), devmgr.ErrInvalid, "bounds")
			return l.q.Batch(l.q.Close)
		}))
		assert.Equal(l, []uint32{45}, contents(l, l.side, b))
		refusal(l, l.q.Batch(func() error { panic("it is called") }), devmgr.ErrClosed)
		refusal(l, l.side.Batch(nil), devmgr.ErrInvalid, "the function is nil")
	})
}

func TestABatchKeepsNoFreedMemory(t *testing.T) {
	eachLabAndTheDouble(t, func(l *lab) {
		for range 2 {
			b := allocate[uint32](l, l.q, 1)
			l.insideAWarmBatch(b, func(uint32) {})
			assert.Equal(l, []uint32{25}, contents(l, l.q, b))
			l.ok(b.Free(), l.d.Trim())
			assert.Zero(l, l.d.Stats().Device.Reserved)
		}
	})
}

func TestAWarmBatchMakesNoGarbage(t *testing.T) {
	testrig.SkipUnderRaceDetector(t)
	eachLabAndTheDouble(t, func(l *lab) {
		b, other, add := allocate[uint32](l, l.q, 1), allocate[uint32](l, l.q, 1), l.kernel(l.q, "add")
		by, uses := uint32(0), []devmgr.AnyBuffer{b}
		if l.cfg.Backend == config.BackendOpenCL {
			uses = nil // a cl_mem is made for each
		}
		nothing := func(devmgr.Native) error { return nil }
		step := func() (err error) {
			for by++; err == nil && by%40 != 0; by++ {
				err = errors.Join(launchAdd(l.q, add, b, b, by), devmgr.Fill(l.q, other, by), devmgr.Copy(l.q, other, b))
			}
			return errors.Join(err, l.q.Enqueue("nothing", nothing, uses...))
		}
		garbage := 1.0
		for try := 0; try < 50 && garbage != 0; try++ {
			garbage = testing.AllocsPerRun(10, func() {
				if l.q.Batch(step) != nil || l.q.Sync(background) != nil {
					l.Fail()
				}
			})
		}
		assert.Zero(l, garbage)
	})
}

func TestARecordingLeavesBatchesOnAndNamesTheirKernels(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b := allocate[uint32](l.lab, l.q, 1)
		trace := l.recorded(func() {
			for range 4 {
				l.insideAWarmBatch(b, func(uint32) {})
			}
		})
		assert.True(l, slices.ContainsFunc(trace.Spans, func(s timeline.Span) bool {
			return s.Kind == timeline.KindReplay && strings.HasPrefix(s.Name, "batch of add")
		}))
	})
}

func TestWorkThatABatchHoldsBelongsToTheStepAndRegionInWhichItWasSubmitted(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b := allocate[uint32](l.lab, l.q, 1)
		trace := l.recorded(func() {
			for range 5 {
				l.ok(l.q.Batch(func() error {
					l.m.Step("add")
					for range 3 {
						l.add(l.q, b, b, 1)
					}
					region := l.m.Region("fill")
					l.m.Step("fill")
					l.ok(devmgr.Fill(l.q, b, 0), devmgr.Fill(l.q, b, 1), devmgr.Fill(l.q, b, 2))
					region.End()
					l.m.Step("add")
					l.add(l.q, b, b, 1)
					l.m.EndStep()
					return nil
				}))
			}
		})
		graphs := 0
		for _, work := range trace.Spans {
			if work.Kind == timeline.KindReplay {
				graphs++
			} else if work.Kind != timeline.KindKernel && work.Kind != timeline.KindFill {
				continue
			}
			var within []string
			for _, s := range trace.Spans {
				if s.Device == timeline.AllDevices && s.Start <= work.Submitted && work.Submitted < s.End {
					within = append(within, s.Name)
				}
			}
			want := map[string][]string{"add": {"add"}, "fill": {"fill", "fill"}}
			assert.Equal(l, want[strings.TrimPrefix(work.Name, "batch of ")], within, work.Name)
			assert.NotEmpty(l, within, work.Name)
		}
		assert.Positive(l, graphs)
	})
}

func TestARecordingThatStopsInsideABatchHasWhatWasHeld(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b := allocate[uint32](l.lab, l.q, 1)
		for range 4 {
			l.ok(l.q.Batch(func() error {
				trace := l.recorded(func() { l.add(l.q, b, b, 1) })
				assert.True(l, slices.ContainsFunc(trace.Spans, func(s timeline.Span) bool { return s.Name == "add" }))
				return nil
			}))
		}
	})
}

func TestABatchLearnsWhereAnotherQueueWaitsForIt(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		edge, interior, halo := holding(l.lab, l.q, []uint32{0}), holding(l.lab, l.q, []uint32{0}), allocate[uint32](l.lab, l.q, 1)
		l.eventually(map[string]int64{"Launch": 1, "Replay": 2}, func() {
			defer l.sync(l.q, l.side)
			l.add(l.q, edge, edge, 0) // the driver may wait for the device when it first meets a kernel
			defer l.block(l.q)()
			l.ok(l.q.Batch(func() error {
				for _, b := range []devmgr.Buffer[uint32]{edge, edge, edge, interior, interior, interior} {
					l.add(l.q, b, b, 1)
				}
				return devmgr.Copy(l.side, halo, edge)
			}))
		})
	})
}

func TestDoOnAnyQueueFirstSendsWhatBatchesHold(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b := holding(l.lab, l.q, []uint32{0})
		for range 3 {
			l.ok(l.q.Batch(func() error {
				made := l.during(func() {
					l.add(l.q, b, b, 1)
					l.ok(l.side.Do(func(devmgr.Native) error { return nil }))
				})
				assert.EqualValues(l, 1, made["Launch"])
				return nil
			}))
		}
	})
}

func TestWhatABatchHoldsNeverRunsOnceItsQueueHasFailed(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		q, b := l.newQueue("doomed"), holding(l.lab, l.q, []uint32{0})
		step := func() error { return launchAdd(q, l.kernel(q, "add"), b, b, 1) }
		l.ok(q.Batch(step))
		refusal(l, q.Batch(func() error {
			l.ok(step())
			engine.Of(q).Fail(errors.New("planted"))
			engine.Of(q).Stream().DrainAgain() // from here on the pool may give b's memory to another
			assert.Zero(l, l.during(func() { l.ok(l.side.Do(func(devmgr.Native) error { return nil })) })["Launch"])
			return nil
		}), devmgr.ErrQueueFailed, "planted")
		refusal(l, q.Close(), devmgr.ErrQueueFailed, "planted")
	})
}

func TestALaunchThatTheDriverRefusesInEveryBatchLeavesTheQueueUsable(t *testing.T) {
	onCUDA(t, func(counted countedLab) {
		var refusing atomic.Bool
		l := newLabWith(counted.T, counted.cfg, func(call devmgr.DriverCall) error {
			if call.Name == "Launch" && refusing.Swap(false) {
				return backend.ErrRefused
			}
			return nil
		})
		b, add := holding(l, l.q, []uint32{0}), l.kernel(l.q, "add")
		for range 5 {
			l.ok(l.q.Batch(func() error {
				refusing.Store(true)
				assert.ErrorIs(l, launchAdd(l.q, add, b, b, 100), backend.ErrRefused)
				return launchAdd(l.q, add, b, b, 1)
			}))
		}
		assert.Equal(l, []uint32{5}, contents(l, l.q, b))
	})
}
