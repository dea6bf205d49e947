package devmgr_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// The tests in this file run on a test double of libcuda, and say nothing about hardware.

const doubleName = "CUDA double"

// onDouble runs f in a child process that finds the double and, unless the options say otherwise, no OpenCL driver.
func onDouble(t *testing.T, name string, o cudadouble.Options, f func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		o.Env = append([]string{
			"OCL_ICD_VENDORS=" + t.TempDir(), "OCL_ICD_FILENAMES=", "GPUYARD_TEST_GPU=", "GPUYARD_TEST_OPENCL=",
		}, o.Env...)
		if cudadouble.Run(t, o) {
			f(t)
		}
	})
}

// labOnDouble opens every device of the double, and checks at the end that the driver has everything back.
func labOnDouble(t *testing.T, name string, o cudadouble.Options, f func(*lab)) {
	onDouble(t, name, o, func(t *testing.T) {
		t.Cleanup(func() {
			for ordinal := range o.Devices {
				state := cudadouble.Device(ordinal)
				assert.Equal(t, cudadouble.State{Calls: state.Calls}, state, "device %d", ordinal)
			}
		})
		f(newLab(t, configured(t, "backend: cuda")))
	})
}

func TestTheCUDAPathKeepsItsPromisesOnTheDouble(t *testing.T) {
	onDouble(t, "double", cudadouble.Options{Memory: 16 * gib}, runSharedTestsOnCUDA)
}

func runSharedTestsOnCUDA(t *testing.T) {
	everyTarget = []string{testrig.CUDA} // in this process only
	for _, test := range []func(*testing.T){
		TestSixtyFourGoroutinesNeedOneContextAndNoLockedThread, TestAnEmptyPartitionNeedsNoSpecialCase,
		TestARecycledBlockIsNotOverwrittenWhileAnotherQueueReadsIt, TestAnUploadOutlivesItsSource,
		TestTrimGivesIdleMemoryBackAndKeepsTheRest, TestOffsetsPassFourGibibytes, TestFillTakesElementsOfAnySize,
		TestReplayGivesWhatDirectSubmissionDoes, TestCaptureRunsNothingAndLeavesTheQueueToOtherGoroutines,
		TestAGraphKeepsTheMemoryOfItsFreedBuffersUntilItIsClosed, TestAReplayMarksItsBuffersAsALaunchDoes,
		TestATimelineHasEveryKindOfSpan, TestAnOverrunIsReportedWithItsBuffersCallSite, TestDoLendsTheDriversHandles,
		TestEveryDeadlineHoldsWhileALaunchIsHeldBack, TestAHeldBackLaunchBlocksNoCallerOnAnotherQueue,
		TestWarmAllocAndFreeCallNoDriverAndMakeNoGarbage, TestARangeIsRoundedUpToWholeGroupsAndEachItemRunsOnce,
	} {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], test)
	}
}

func TestNothingTouchesADeviceThatWasNotSelected(t *testing.T) {
	onDouble(t, "double", cudadouble.Options{Devices: 2}, func(t *testing.T) {
		assert.Equal(t, "host:0 host:1", opened(t, "backend: host"))
		require.False(t, cudadouble.Loaded(), "neither importing nor the host backend loads a driver")
		devices, _ := listed(t, "", config.BackendCUDA)
		assert.Len(t, devices, 2)
		assert.Zero(t, cudadouble.Device(1), "listing makes no context")

		l := newLab(t, configured(t, "devices: [cuda:1]"))
		pinned, b := allocatePinned[uint32](l, l.q, 1), holding(l, l.q, []uint32{1})
		l.add(l.q, b, b, 1)
		l.ok(devmgr.Copy(l.q, pinned, b))
		assert.Equal(t, []uint32{2}, hostSlice(l, pinned))
		l.ok(pinned.Free(), b.Free(), l.d.Trim(), l.m.Close())
		assert.Zero(t, cudadouble.Device(0))
	})
}

func TestElevenDevicesGetElevenContextsHoweverManyManagersOpenThem(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 11}, func(l *lab) {
		var managers [4]*devmgr.Manager
		l.together(len(managers), func(worker int) (err error) {
			managers[worker], err = devmgr.Open(l.cfg)
			return err
		})
		l.together(len(managers), func(worker int) error { return managers[worker].Close() })
		contexts := map[uintptr]bool{}
		for ordinal, d := range l.m.Devices() {
			q := l.queue(d, "compute")
			l.ok(wander(q, l.kernel(q, "add"), 1))
			contexts[contextOf(l, q)] = true
			assert.Equal(l, 1, cudadouble.Device(ordinal).Retains)
			assert.EqualValues(l, 1, d.Stats().ContextsCreated)
		}
		assert.Len(l, contexts, 11)
	})
}

func TestCallsLeaveTheThreadsContextAsTheyFoundIt(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 2}, func(l *lab) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		expect := func(ordinal, depth int) {
			l.Helper()
			gotOrdinal, gotDepth := cudadouble.Current()
			assert.Equal(l, []int{ordinal, depth}, []int{gotOrdinal, gotDepth})
		}
		copyAcross(l, 100)
		expect(-1, 0)

		cudadouble.Push(0)
		defer cudadouble.Pop()
		l.ok(wander(l.far, l.kernel(l.far, "add"), 1))
		expect(0, 1)
		assert.Error(l, l.far.Do(func(devmgr.Native) error {
			current, _ := cudadouble.Current()
			assert.Equal(l, 1, current)
			return errors.New("the library said no")
		}))
		cudadouble.Fail("cuStreamCreateWithPriority", 0, 2)
		refusal(l, errorOf(l.far.Device().NewQueue(devmgr.QueueOptions{})), devmgr.ErrOutOfMemory)
		expect(0, 1)
	})
}

func TestPeerCopiesAreUsedOnlyWhereTheyAreSeenToWork(t *testing.T) {
	for name, c := range map[string]struct {
		peers   cudadouble.Peers
		route   devmgr.Route
		warning string
		revoked int64
	}{
		"working": {cudadouble.PeersWork, devmgr.RoutePeer, "", 0},
		"named":   {cudadouble.PeersNamed, devmgr.RoutePeer, "", 0},
		"absent":  {cudadouble.PeersNone, devmgr.RouteStaged, "", 0},
		"lossy":   {cudadouble.PeersDrop, devmgr.RouteStaged, "lose data", 2},
	} {
		labOnDouble(t, name, cudadouble.Options{Devices: 2, Peers: c.peers}, func(l *lab) {
			copyAcross(l, severalPieces)
			copyEveryWay(l, 1000)
			copyBoxesLikeTheModel(l)
			handsOver(l, l.far, l.q)
			assert.Equal(l, c.route, l.route())
			assert.Equal(l, min(len(c.warning), 1), strings.Count(l.warnings.String(), "\n"), l.warnings.String())
			assert.Contains(l, l.warnings.String(), c.warning)
			assert.EqualValues(l, c.revoked, cudadouble.Calls("cuCtxDisablePeerAccess"))

			// Another manager's coming and going must not take the access away.
			strict := newLab(l.T, l.cfg, routed(config.RoutePeer), withSlabs)
			if c.route == devmgr.RoutePeer {
				strict.run("demanded", func(l *lab) { copyAcross(l, 1000) })
			} else {
				refusal(l, errorOf(strict.d.Route(strict.far.Device())), devmgr.ErrInvalid, `copy\.route is peer`)
			}
			l.ok(strict.m.Close())
			copyAcross(l, 1000)
		})
	}
}

func TestADriverErrorInThePeerProbeIsOneWarning(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 2, Peers: cudadouble.PeersNoPages}, func(l *lab) {
		copyAcross(l, severalPieces)
		copyAcross(l, 1000)
		assert.Equal(l, devmgr.RouteStaged, l.route())
		assert.Equal(l, 1, strings.Count(l.warnings.String(), "trying peer access failed"), l.warnings.String())
		assert.Contains(l, l.warnings.String(), "cuMemSetAccess")
		strict := newLab(l.T, l.cfg, routed(config.RoutePeer))
		assert.Regexp(l, `copy\.route is peer.*cuMemSetAccess`, errorOf(strict.d.Route(strict.far.Device())))
	})
}

func TestCloseLeavesPeerAccessEnabled(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 2}, func(l *lab) {
		require.Equal(l, devmgr.RoutePeer, l.route())
		l.ok(l.m.Close())
		assert.Zero(l, cudadouble.Calls("cuCtxDisablePeerAccess"))
	})
}

func TestAFaultSticksToItsDeviceAndSparesTheOthers(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 2}, func(l *lab) {
		b := holding(l, l.q, []uint32{1, 2})
		// The kernel may fault before Launch has recorded its event, and then Launch reports it too.
		if err := l.q.Launch(l.kernel(l.q, "add"), devmgr.Range(gib), b, b, uint32(1), uint32(gib)); err != nil {
			assert.ErrorIs(l, err, devmgr.ErrQueueFailed)
		}
		refusal(l, l.q.Sync(background), devmgr.ErrQueueFailed, `device 0 \(cuda:0`, `\(700\)`, "recent kernels.*add")
		refusesEveryCommand(l, l.q, b, devmgr.ErrQueueFailed, `\(700\)`)
		refusal(l, devmgr.Fill(l.side, b, 1), devmgr.ErrQueueFailed, `add on "compute"`)
		l.ok(wander(l.far, l.kernel(l.far, "add"), 1), b.Free())
		refusal(l, l.m.Close(), devmgr.ErrQueueFailed)
	})
}

func TestADeviceInExclusiveModeIsNamedAndLeavesTheOthersUsable(t *testing.T) {
	onDouble(t, "double", cudadouble.Options{Devices: 3, Exclusive: []int{1}}, func(t *testing.T) {
		devices, _ := listed(t, "", config.BackendCUDA)
		assert.True(t, devices[1].Exclusive && !devices[0].Exclusive)
		assert.Regexp(t, `Open on device 1 \(cuda:1.*\(46\).*(?i:compute mode)`, openError(t, "backend: cuda"))
		assert.Zero(t, cudadouble.Device(0).Retains+cudadouble.Device(2).Retains)
		assert.Equal(t, "cuda:0 cuda:2", opened(t, "{backend: cuda, devices: [0, 2]}"))
	})
}

func TestCardsAndTheirSlicesAreSelectedByIdentity(t *testing.T) {
	const card, tail = "0000:3b:00.0", "-0000-4000-8000-000000000000"
	o := cudadouble.Options{
		Devices: 3, UUIDs: []string{"8f3a0001" + tail, "8f3a0002" + tail, "c0de0003" + tail},
		PCI: []string{card, card, "0000:1a:00.0"},
	}
	onDouble(t, "as listed", o, func(t *testing.T) {
		assert.Equal(t, "cuda:0 cuda:1 cuda:2", opened(t, "backend: cuda"), "slices share an address and stay apart")
		assert.Equal(t, "cuda:2 cuda:1", opened(t, "devices: [GPU-C0DE, MIG-8f3a0002]"))
		assert.Equal(t, "cuda:2", opened(t, `devices: ["1A:00.0"]`))
		assert.Equal(t, "cuda:2 cuda:0", opened(t, `devices: ["cuda:0000:1a:00.0", "cuda:GPU-8f3a0001`+tail+`"]`))
		refusal(t, openError(t, "devices: [GPU-8f3a]"), devmgr.ErrInvalid, "matches both cuda:0 and cuda:1")
		refusal(t, openError(t, `devices: ["3b:00.0"]`), devmgr.ErrInvalid, "give a whole UUID")
		refusal(t, openError(t, "devices: [GPU-dead]"), devmgr.ErrNoDevice, "devctl list")
	})
	for i, c := range [][3]string{
		{"2,1,0", `["0000:1a:00.0", MIG-8f3a0001]`, "cuda:0 cuda:2"},
		{"0,-1,1", "all", "cuda:0"},
		{"GPU-c0de", "[GPU-c0de0003]", "cuda:0"},
		{"MIG-8f3a0002" + tail, "all", "cuda:0"},
	} {
		o.Env = []string{"CUDA_VISIBLE_DEVICES=" + c[0]}
		onDouble(t, fmt.Sprint("visible ", i), o, func(t *testing.T) {
			assert.Equal(t, c[2], opened(t, "{backend: cuda, devices: "+c[1]+"}"), c[0])
		})
	}
}

// onlyPoCL is a setting for the environment that keeps a real GPU's OpenCL driver away from the double.
func onlyPoCL(t *testing.T) string {
	vendors := cmp.Or(os.Getenv("OCL_ICD_VENDORS"), "/etc/OpenCL/vendors")
	registered, err := filepath.Glob(filepath.Join(vendors, "*pocl*"))
	require.NoError(t, err)
	folder := t.TempDir()
	for _, file := range registered {
		require.NoError(t, os.Symlink(file, filepath.Join(folder, filepath.Base(file))))
	}
	return "OCL_ICD_VENDORS=" + folder
}

func TestAnUnusableCUDAIsExplainedAndNeverReplacedInSilence(t *testing.T) {
	for want, o := range map[string]cudadouble.Options{
		"libcuda":              {Absent: true},
		"STUB_LIBRARY":         {Stub: true},
		"cuMemAlloc_v2":        {Missing: []string{"cuMemAlloc_v2"}},
		"CUDA_VISIBLE_DEVICES": {Env: []string{"CUDA_VISIBLE_DEVICES=-1"}},
	} {
		o.Env = append(o.Env, onlyPoCL(t))
		onDouble(t, want, o, func(t *testing.T) {
			refusal(t, openError(t, "backend: cuda"), devmgr.ErrNoDevice, want, "backend: auto")
			devices, status := listed(t, "", config.BackendCUDA)
			assert.Empty(t, devices)
			assert.Contains(t, status.Problem, want)
			testrig.Config(t, testrig.PoCL)
			m := testrig.Open(t, configured(t, ""))
			assert.Equal(t, config.BackendOpenCL, m.Devices()[0].Info().Backend)
			assert.Contains(t, m.Notes(), status.Problem)
		})
	}
}

func TestAnEmptyOpenCLIsExplainedAndSparesTheOtherBackends(t *testing.T) {
	for want, absent := range map[string]bool{"cuda:0": false, "host:0 host:1": true} {
		onDouble(t, want[:4], cudadouble.Options{Absent: absent}, func(t *testing.T) {
			devices, status := listed(t, "", config.BackendOpenCL)
			assert.Empty(t, devices)
			require.NotEmpty(t, status.Problem)
			refusal(t, openError(t, "backend: opencl"), devmgr.ErrNoDevice, "(?i)OCL_ICD_VENDORS|libOpenCL")
			assert.Equal(t, want, opened(t, ""))
		})
	}
}

func TestACompilerNewerThanTheDriverIsAvoidedOrNamed(t *testing.T) {
	labOnDouble(t, "cubin", cudadouble.Options{Devices: 1, Version: 12020, NoPages: true}, func(l *lab) {
		l.ok(wander(l.q, l.kernel(l.q, "add"), 1))
	})
	labOnDouble(t, "PTX", cudadouble.Options{Devices: 1, Version: 12080, Architecture: 120}, func(l *lab) {
		assert.Regexp(l, `222.*13\.0.*12\.8`, errorOf(l.d.Build(kernels)))
	})
}

func TestOutOfMemorySaysWhenAnotherPoolHasTheRest(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 1}, func(l *lab) {
		other := newLab(l.T, l.cfg)
		l.ok(allocate[byte](other, other.q, 600*mib).Free())
		err := errorOf(devmgr.Alloc[byte](l.q, 600*mib))
		assert.Error(l, l.outOfMemory(err).Driver)
		assert.ErrorContains(l, err, "another process, pool or library has the rest")
		l.ok(other.d.Trim())
		allocate[byte](l, l.q, 600*mib)
	})
}

// On a real card the event could be recorded behind the gate, in a hardware queue that the two streams share.
func TestNoGateWaitsForAnEventThatCUDAHasYetToRecord(t *testing.T) {
	onDouble(t, "double", cudadouble.Options{}, func(t *testing.T) {
		var fills, gates atomic.Int64
		blocked, release := make(chan struct{}), make(chan struct{})
		l := newLabWith(t, configured(t, "backend: cuda\nsplit: 2"), func(call devmgr.DriverCall) error {
			if call.Name == "Gate" {
				gates.Add(1)
			} else if call.Name == "Fill" && fills.Add(1) == 2 {
				close(blocked)
				<-release
			}
			return nil
		})
		b, filled := allocate[uint32](l, l.q, 1), make(chan error, 1)
		l.ok(devmgr.Fill(l.q, b, 1))
		go func() { filled <- devmgr.Fill(l.q, b, 1) }()
		<-blocked
		time.AfterFunc(100*time.Millisecond, func() { close(release) }) // long after any other driver's wait gives up
		l.ok(l.side.After(l.q), <-filled)
		assert.Equal(t, []uint32{1}, contents(l, l.side, b))
		assert.Zero(t, gates.Load())
	})
}
