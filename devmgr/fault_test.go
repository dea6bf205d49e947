package devmgr_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

var errInjected = errors.New("injected")

// saboteur fails the Nth driver call, and counts what has been made and not released.
type saboteur struct {
	mu       sync.Mutex
	nth      int
	struck   *devmgr.DriverCall
	alive    map[string]int
	warnings bytes.Buffer
}

// keptTimers keeps the collector from releasing a timer, whose failure nobody would hear of.
var keptTimers sync.Map

// releasedBy pairs each call that makes something with the one that releases it.
var releasedBy = map[string]string{
	"Open": "Close", "NewQueue": "Queue.Close", "NewEvent": "ReleaseEvent", "NewTimer": "ReleaseTimer",
	"Alloc": "Free", "AllocPinned": "Free", "Reserve": "Free", "NewGraph": "Graph.Close",
	"Gate": "OpenGate",
}

func (s *saboteur) inject(call devmgr.DriverCall) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.nth--; s.nth == 0 {
		s.struck, err = &call, errInjected
	}
	if release, makes := releasedBy[call.Name]; makes && err == nil {
		s.alive[release]++
	} else if _, releases := s.alive[call.Name]; releases {
		s.alive[call.Name]--
	}
	return err
}

// steps runs each in turn, up to the first that fails.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

const faultElements = 200_000

// soloWork uses most of what one device offers, and leaves a buffer of sevens.
func soloWork(d *devmgr.Device, scope *devmgr.Scope, kernelsRun bool) (
	q *devmgr.Queue, out devmgr.Buffer[uint32], err error,
) {
	var s stressDevice
	var in devmgr.Buffer[uint32]
	var graph *devmgr.Graph
	var timer *devmgr.Timer
	values := slices.Repeat([]uint32{5}, faultElements)
	shift := func(q *devmgr.Queue) error {
		return q.Launch(s.shift, devmgr.Range(faultElements),
			out, uint32(0), in, uint32(0), uint32(faultElements), uint32(2))
	}
	err = steps(
		func() (err error) { s, err = buildStress(d); return err },
		func() (err error) {
			q = s.queues[0]
			timer, err = q.NewTimer()
			keptTimers.Store(timer, nil)
			return err
		},
		func() (err error) { in, err = devmgr.AllocIn[uint32](scope, q, faultElements); return err },
		func() (err error) { out, err = devmgr.AllocIn[uint32](scope, q, faultElements); return err },
		func() error { return devmgr.Upload(s.queues[1], in, values) },
		func() error { return devmgr.Fill(q, out, map[bool]uint32{false: 7}[kernelsRun]) },
		func() error { return errors.Join(q.After(s.queues[1]), timer.Start(), shift(q), timer.Stop()) },
		func() (err error) { _, err = timer.Elapsed(context.Background()); return err },
		func() (err error) { graph, err = q.Capture(shift); return err },
		func() error { return errors.Join(q.Replay(graph), graph.Close()) },
		func() error { return q.Do(func(devmgr.Native) error { return nil }, out) },
		d.Trim,
		func() error { return expectSevens(q, out) },
	)
	return q, out, err
}

func expectSevens(q *devmgr.Queue, b devmgr.Buffer[uint32]) error {
	got := make([]uint32, b.Len())
	err := devmgr.Download(q, got, b)
	if err == nil && slices.ContainsFunc(got, func(v uint32) bool { return v != 7 }) {
		return errWrongByte
	}
	return err
}

// wholeRun opens, works on each device alone, then on both, and closes.
func wholeRun(cfg config.Config, s *saboteur, kernelsRun bool) (solo [2]error, all error) {
	logger := slog.New(slog.NewTextHandler(&s.warnings, nil))
	m, err := devmgr.Open(cfg, devmgr.WithFaults(s.inject), devmgr.WithLogger(logger))
	if err != nil {
		return solo, err
	}
	var scope devmgr.Scope
	var queues [2]*devmgr.Queue
	var buffers [2]devmgr.Buffer[uint32]
	for i, d := range m.Devices() {
		queues[i], buffers[i], solo[i] = soloWork(d, &scope, kernelsRun)
	}
	if all = errors.Join(solo[:]...); all == nil {
		all = steps(
			func() error { return devmgr.Fill(queues[1], buffers[1], 0) },
			func() error { return devmgr.Copy(queues[1], buffers[1], buffers[0]) },
			func() error { return expectSevens(queues[1], buffers[1]) },
			func() error { return groupWork(queues[:]...) },
		)
	}
	if all == nil {
		all = particleWork(queues[:]...)
	}
	return solo, errors.Join(all, scope.Free(), m.Close())
}

func failEachCall(t *testing.T, cfg config.Config, kernelsRun bool, after func()) {
	others := goleak.IgnoreCurrent()
	for nth := 1; ; nth += slow.Pick(23, 1) {
		s := &saboteur{nth: nth, alive: map[string]int{}}
		solo, err := wholeRun(cfg, s, kernelsRun)
		if s.struck == nil {
			require.NoError(t, err)
			t.Logf("failed calls up to number %d", nth-1)
			break
		}
		what := fmt.Sprintf("call %d, %+v", nth, *s.struck)
		if warned := s.warnings.String(); strings.Contains(warned, "trying peer access failed") {
			require.NoError(t, err, "the copy is staged after %s", what)
			require.Contains(t, warned, errInjected.Error(), what)
		} else {
			require.ErrorAs(t, err, new(*devmgr.Error), what)
			require.ErrorIs(t, err, errInjected, what)
		}
		require.NotErrorIs(t, err, errWrongByte, what)
		require.NoError(t, solo[1-s.struck.Device], "the other device carries on after %s", what)
		for release, left := range s.alive {
			require.Zero(t, left, "%s is missing after %s", release, what)
		}
		after()
	}
	goleak.VerifyNone(t, others)
}

func TestEachDriverCallMayFail(t *testing.T) {
	for _, route := range []string{config.RouteAuto, config.RouteStaged} {
		t.Run(route, func(t *testing.T) {
			cfg := config.Default()
			cfg.Backend, cfg.Copy.Route, cfg.Queues = config.BackendHost, route, nil
			if route == config.RouteStaged {
				cfg.Timeline.File, cfg.Pool.Initial = t.TempDir()+"/faults.json", config.Bytes(1<<20)
			}
			failEachCall(t, cfg, true, func() {})
		})
	}
}

func TestEachDriverCallMayFailOnTheCUDADouble(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
		return
	}
	cfg := config.Default()
	cfg.Backend, cfg.Queues, cfg.Kernels.Cache = config.BackendCUDA, nil, config.CacheOff
	failEachCall(t, cfg, false, func() {
		for ordinal := range 2 {
			state := cudadouble.Device(ordinal)
			require.Zero(t, state.Retains)
			require.Zero(t, state.Live)
		}
	})
}

func TestADeviceThatSeemsFullIsOutOfMemory(t *testing.T) {
	cfg := config.Default()
	cfg.Backend = config.BackendHost
	m := testrig.Open(t, cfg, devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "Map" && call.Device == 0 {
			return devmgr.ErrOutOfMemory
		}
		return nil
	}))
	q, err := m.Devices()[0].Queue("compute")
	require.NoError(t, err)
	_, err = devmgr.Alloc[byte](q, 1)
	var full *devmgr.OutOfMemoryError
	require.ErrorAs(t, err, &full)
	assert.Error(t, full.Driver)
	assert.NoError(t, q.Sync(t.Context()))
}

func TestCloseMayRaceWithEveryCall(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		others := goleak.IgnoreCurrent()
		for round := range 12 {
			// The manager closes once the workers have made some number of driver calls.
			s, working := &saboteur{alive: map[string]int{}}, make(chan struct{})
			start, begun := sync.OnceFunc(func() { close(working) }), false
			m, err := devmgr.Open(cfg, devmgr.WithFaults(func(call devmgr.DriverCall) error {
				err := s.inject(call)
				s.mu.Lock()
				defer s.mu.Unlock()
				if begun && s.nth < -100*round {
					start()
				}
				return err
			}))
			require.NoError(t, err)
			var devices []stressDevice
			for _, d := range m.Devices() {
				built, err := buildStress(d)
				require.NoError(t, err)
				devices = append(devices, built)
			}
			s.mu.Lock()
			s.nth, begun = 0, true
			s.mu.Unlock()

			var group sync.WaitGroup
			for id := range uint64(4) {
				group.Go(func() {
					w := newStressWorker(devices, uint64(round), id)
					w.noPinned = true
					err := w.run(t.Context(), 1<<40)
					assert.ErrorIs(t, err, devmgr.ErrClosed)
					assert.NotErrorIs(t, err, errWrongByte)
				})
			}
			<-working
			group.Go(func() { assert.NoError(t, devices[0].queues[round%3].Close()) })
			var leak *devmgr.LeakError
			if err := m.Close(); !errors.As(err, &leak) {
				assert.NoError(t, err)
			}
			group.Wait()
			for _, release := range []string{"Queue.Close", "ReleaseEvent", "Free", "OpenGate"} {
				assert.Zero(t, s.alive[release], "%s is missing", release)
			}
		}
		goleak.VerifyNone(t, others)
	})
}
