package group_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// blendSource sets each element to the sum of those a plane before and after it, and of a number.
var blendSource = devmgr.Source{
	OpenCL: `kernel void blend(global ulong *out, global const ulong *in, global const ulong *plus, int n, int plane) {
		const int i = get_global_id(0);
		if (i < n) out[i] = in[i] + 3 * in[i + 2 * plane] + *plus;
	}`,
	Go: map[string]devmgr.GoKernel{
		"blend": devmgr.GoFunc(func(p devmgr.Part, out []uint64, in, plus devmgr.Const[uint64], n, plane int32) {
			for i := p.Lo[0]; i < min(p.Hi[0], int(n)); i++ {
				out[i] = in[i] + 3*in[i+2*int(plane)] + plus[0]
			}
		}),
	},
}

// solver has a step that uses every kind of call, and a model of it.
type solver struct {
	*rig
	layout      group.Layout
	blend       []*devmgr.Kernel
	field, next *group.Array[uint64]
	sum         group.Buffers[uint64]
	model       []uint64
}

func newSolver(r *rig, planes, planeLen int) *solver {
	l := group.Layout{Planes: planes, PlaneLen: planeLen, Ghosts: 1, Periodic: true}
	model := drawn(planes*planeLen, (*rand.Rand).Uint64)
	blend, err := r.g.BuildKernel(blendSource, "blend")
	r.ok(err)
	return &solver{
		rig: r, layout: l, blend: blend, model: model,
		field: arrayOf(r, l, model), next: arrayOf[uint64](r, l, nil), sum: buffersOf[uint64](r, 1),
	}
}

func (s *solver) apply(g *group.Group, dst, src *group.Array[uint64]) error {
	return g.Each(func(i int, q *devmgr.Queue) error {
		n, plane := dst.Interior(i).Len(), int32(s.layout.PlaneLen)
		return q.Launch(s.blend[i], devmgr.Range(n), dst.Interior(i), src.Part(i), s.sum[i], int32(n), plane)
	})
}

func (s *solver) step(g *group.Group) error {
	return errors.Join(
		group.ExchangeDuring(g, s.field, func() error { return group.Dot(g, s.sum, s.field, s.field) }),
		s.apply(g, s.next, s.field),
		group.AllReduce(g, group.OpSum, s.sum), g.Barrier(), group.Exchange(g, s.next),
		s.apply(g, s.field, s.next),
	)
}

func (s *solver) stepModel() {
	var sum uint64
	for _, v := range s.model {
		sum += v * v
	}
	for _, plus := range []uint64{sum, sum * uint64(len(s.qs))} {
		old, n := slices.Clone(s.model), len(s.model)
		for i := range old {
			s.model[i] = old[(i+n-s.layout.PlaneLen)%n] + 3*old[(i+s.layout.PlaneLen)%n] + plus
		}
	}
}

func (s *solver) requireModel() {
	s.Helper()
	got := make([]uint64, len(s.model))
	s.ok(group.Download(s.g, got, s.field))
	require.True(s, slices.Equal(s.model, got), "%+v on %d devices", s.layout, len(s.qs))
}

func (r *rig) capture(f func(*group.Group) error) *group.Graph {
	r.Helper()
	graph, err := r.g.Capture(f)
	r.ok(err)
	r.Cleanup(func() { assert.NoError(r, graph.Close()) })
	return graph
}

func TestAReplayedStepGivesWhatSubmittingItDoes(t *testing.T) {
	everywhere(t, func(r *rig) {
		// The last has planes that a staged copy cuts into pieces.
		for _, s := range []*solver{
			newSolver(r, 9, 1001), newSolver(r, 3, 5), newSolver(r.first(1), 2, 3), newSolver(r, 4, 150_000),
		} {
			graph := s.capture(s.step)
			s.requireModel() // the capture ran nothing
			for _, replay := range []bool{true, true, true, false, true} {
				if s.stepModel(); replay {
					s.ok(s.g.Replay(graph))
				} else {
					s.ok(s.step(s.g))
				}
			}
			s.requireModel()
		}
	})
}

func TestAReplayFollowsAndHoldsEveryQueue(t *testing.T) {
	for _, machine := range machines[:2] {
		s := newSolver(newRig(t, machine.config(t)), 8, 4)
		graph := s.capture(s.step)
		for held := range s.qs {
			release := s.hold(held)
			s.ok(s.g.Replay(graph), s.g.Replay(graph))
			for i := range s.qs {
				assert.False(t, s.done(i), "queue %d while %d is held", i, held)
			}
			release()
			s.stepModel()
			s.stepModel()
			s.requireModel()
		}
	}
}

func TestAGraphKeepsItsFreedBuffersAndTakesWorkForTheCPU(t *testing.T) {
	everywhere(t, func(r *rig) {
		each := buffersOf[uint32](r, 3)
		graph := r.capture(func(g *group.Group) error {
			qs := g.Queues()
			pinned, pinnedErr := devmgr.AllocPinned[uint32](qs[0], 3)
			relay, relayErr := devmgr.Alloc[uint32](qs[0], 3)
			r.ok(pinnedErr, relayErr, devmgr.Fill(qs[0], pinned, 7), devmgr.Copy(qs[0], relay, pinned))
			filled, err := qs[0].Record()
			return errors.Join(err, qs[3].Wait(filled), devmgr.Copy(qs[3], each[3], relay), pinned.Free(), relay.Free())
		})
		for range 2 {
			other := buffersOf[uint32](r, 3)
			r.ok(devmgr.Fill(r.qs[0], other[0], 1), devmgr.Fill(r.qs[3], each[3], 0), r.g.Replay(graph))
			assert.Equal(r, []uint32{7, 7, 7}, read(r, 3, each[3]))
			assert.Equal(r, []uint32{1, 1, 1}, read(r, 0, other[0]))
		}
	})
}

func TestACaptureRefusesWhatAGraphCannotHold(t *testing.T) {
	s := newSolver(newRig(t, four(t, testrig.Host)), 4, 1)
	empty := s.capture(func(*group.Group) error { return nil })
	s.ok(s.g.Replay(empty))
	var late *group.Group
	s.capture(func(g *group.Group) error {
		late = g
		q := g.Queues()[1]
		inside, err := q.Record()
		s.ok(err)
		outside, err := s.qs[0].Record()
		s.ok(err)
		for i, err := range []error{
			g.Sync(s.ctx), g.Replay(empty), g.Do(func([]devmgr.Native) error { return nil }),
			errorOf(g.Capture(s.step)), group.Upload(g, s.field, s.model), group.Download(g, s.model, s.field),
			q.After(s.qs[0]), s.qs[0].After(q), q.Wait(outside), s.qs[0].Wait(inside),
			inside.Sync(s.ctx), errorOf(inside.Done()),
		} {
			assert.ErrorIs(t, err, devmgr.ErrInvalid, "call %d", i)
		}
		return nil
	})
	assert.ErrorIs(t, s.step(late), devmgr.ErrClosed)
	assert.ErrorIs(t, s.first(3).g.Replay(empty), devmgr.ErrInvalid)
	assert.ErrorIs(t, s.g.Replay(nil), devmgr.ErrInvalid)
	s.ok(empty.Close())
	assert.ErrorIs(t, s.g.Replay(empty), devmgr.ErrClosed)

	failure := errors.New("the step failed")
	failing := func(g *group.Group) error { return errors.Join(s.step(g), failure) }
	assert.ErrorIs(t, errorOf(s.g.Capture(failing)), failure)
	assert.Panics(t, func() { _, _ = s.g.Capture(func(g *group.Group) error { panic(s.step(g) == nil) }) })
	s.requireModel()
}

func TestACommandForTheRealGroupSpoilsTheCapture(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	each, a := buffersOf[uint32](r, 1), arrayOf[uint32](r, group.Layout{Planes: 4, PlaneLen: 1 << 18, Ghosts: 1}, nil)
	for name, stray := range map[string]func() error{
		"Fill":      func() error { return devmgr.Fill(r.qs[1], each[1], 5) },
		"Barrier":   r.g.Barrier,
		"Sum":       func() error { return group.Sum(r.g, each, a) },
		"AllReduce": func() error { return group.AllReduce(r.g, group.OpSum, each) },
		"Exchange":  func() error { return group.Exchange(r.g, a) },
		"Upload":    func() error { return group.Upload(r.g, a, make([]uint32, 4<<18)) },
	} {
		err := errorOf(r.g.Capture(func(*group.Group) error { return stray() }))
		assert.ErrorIs(t, err, devmgr.ErrInvalid, name)
		assert.Regexp(t, `the command at \S+graph_test.go:\d+ .* was sent to the real queue "compute"`, err, name)
		r.capture(func(*group.Group) error {
			var another sync.WaitGroup
			another.Go(func() { assert.NoError(t, stray(), "other goroutines may use the group") })
			another.Wait()
			return nil
		})
	}
}

func TestCapturedCommandsAndReplaysOrderThemselves(t *testing.T) {
	everywhere(t, func(r *rig) {
		const n = 1 << 16
		each := buffersOf[uint32](r, n)
		graph := r.capture(func(g *group.Group) error {
			qs := g.Queues()
			return errors.Join(devmgr.Copy(qs[3], each[2], each[3]), devmgr.Copy(qs[1], each[1], each[2]),
				devmgr.Fill(qs[2], each[2], 0))
		})
		copies, err := r.qs[3].Device().Queue("copy")
		r.ok(err)
		for round := range uint32(3) {
			r.ok(devmgr.Fill(copies, each[3], round+1), r.g.Replay(graph), devmgr.Fill(copies, each[3], 9))
			assert.True(r, slices.Equal(slices.Repeat([]uint32{round + 1}, n), read(r, 1, each[1])))
		}
	})
}

func TestAFailureInAReplayReachesEveryQueue(t *testing.T) {
	r := doomed(t, four(t, testrig.Host))
	graph := r.capture(func(g *group.Group) error {
		(&rig{T: t, qs: g.Queues()}).runGo(2, func() { panic("planted") })
		return nil
	})
	_ = r.g.Replay(graph) // it reports the failure only if that comes soon enough
	for _, q := range r.qs {
		assert.ErrorContains(t, q.Sync(r.ctx), "planted")
	}
}

func TestAWarmStepAllocatesNothing(t *testing.T) {
	testrig.SkipUnderRaceDetector(t)
	for _, machine := range machines {
		t.Run(machine.name, func(t *testing.T) {
			s := newSolver(newRig(t, machine.config(t)), 8, 1000)
			graph := s.capture(s.step)
			for name, step := range map[string]func(*group.Group) error{
				"submitted": s.step, "replayed": func(g *group.Group) error { return g.Replay(graph) },
			} {
				run := func() {
					if step(s.g) != nil || s.g.Sync(s.ctx) != nil {
						t.Fail()
					}
				}
				// Queues take storage until they have been as far behind as they get, which takes a varying time.
				garbage := testing.AllocsPerRun(10, run)
				if name == "replayed" || !s.crossesContexts() {
					for try := 0; try < 50 && garbage != 0; try++ {
						garbage = testing.AllocsPerRun(10, run)
					}
					assert.Zero(t, garbage, name)
				}
				before := s.driverAllocations()
				for range 10 {
					run()
				}
				assert.Equal(t, before, s.driverAllocations(), name)
			}
		})
	}
}

// crossesContexts reports whether the CPU must pass data between the devices, which makes a little garbage unless the
// step is replayed.
func (r *rig) crossesContexts() bool {
	first, last := r.qs[0].Device().Info(), r.qs[len(r.qs)-1].Device().Info()
	return first.Backend != last.Backend || first.Backend == config.BackendOpenCL && first.Ordinal != last.Ordinal
}

func (r *rig) driverAllocations() (n int64) {
	for _, d := range r.m.Devices() {
		n += d.Stats().DriverAllocations
	}
	return n
}

func TestThePartsOfAnOpenCLDeviceSettleOnAWayToReplay(t *testing.T) {
	cfg := testrig.Config(t, testrig.PoCL)
	cfg.Devices.List, cfg.Split = cfg.Devices.List[:1], 2
	var released atomic.Int64
	g, err := group.All(testrig.Open(t, cfg, devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "ReleaseTimer" {
			released.Add(1)
		}
		return nil
	})), "compute")
	require.NoError(t, err)
	each, err := group.Alloc[uint32](g, 1)
	require.NoError(t, err)
	graph, err := g.Capture(func(g *group.Group) error {
		return g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Fill(q, each[i], 1) })
	})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		return !assert.NoError(t, errors.Join(g.Replay(graph), g.Sync(t.Context()))) || released.Load() != 0
	}, time.Minute, time.Millisecond, "the replays are still being timed")
	require.NoError(t, errors.Join(g.Replay(graph), graph.Close(), each.Free()))
}
