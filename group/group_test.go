package group_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/timeline"
)

func errorOf[T any](_ T, err error) error { return err }

func TestBadArgumentsAreRefusedAndChangeNothing(t *testing.T) {
	r, elsewhere := newRig(t, four(t, testrig.Host)), newRig(t, four(t, testrig.Host))
	l, values := group.Layout{Planes: 4, PlaneLen: 1, Ghosts: 1}, []int32{1, 2, 3, 4}
	a, each, pairs := arrayOf(r, l, values), buffersOf[int32](r, 1), buffersOf[int32](r, 2)
	r.ok(group.Sum(r.g, each, a))
	l.Periodic = true
	periodic, narrow := arrayOf(r, l, values), arrayOf(r.first(3), l, values)
	reversed, err := group.New(r.qs[3], r.qs[2], r.qs[1], r.qs[0])
	r.ok(err)
	last := func(b devmgr.Buffer[int32]) []devmgr.Buffer[int32] { return append(each[:3:3], b) }
	nothing := func([]devmgr.Native) error { return nil }
	newArray := func(l group.Layout) error { return errorOf(group.NewArray[int32](r.g, l)) }
	var none *group.Array[int32]

	for want, err := range map[string]error{
		"group.New: a group needs at least one queue":  errorOf(group.New()),
		"queue 1: the queue is nil":                    errorOf(group.New(r.qs[0], nil)),
		"one queue for each device":                    errorOf(group.New(r.qs[0], r.qs[1], r.qs[0])),
		"another manager":                              errorOf(group.New(r.qs[0], elsewhere.qs[1])),
		`there is no queue "absent"`:                   errorOf(group.All(r.m, "absent")),
		"group.All: the manager is nil":                errorOf(group.All(nil, "compute")),
		"group.Barrier: the group is nil":              (*group.Group)(nil).Barrier(),
		"group.Sync: the group is nil":                 new(group.Group).Sync(r.ctx),
		"group.NewArray: the group is nil":             errorOf(group.NewArray[int32](nil, l)),
		"PlaneLen:0":                                   newArray(group.Layout{Planes: 1}),
		"Ghosts:-1":                                    newArray(group.Layout{PlaneLen: 1, Ghosts: -1}),
		"more than any memory holds":                   newArray(group.Layout{Planes: math.MaxInt, PlaneLen: 3}),
		"holds pointers":                               errorOf(group.NewArray[*int](r.g, l)),
		"group.Upload: the slice has 3 elements":       group.Upload(r.g, a, make([]int32, 3)),
		"group.Download: the slice has 6 elements":     group.Download(r.g, make([]int32, 6), a),
		"group.Exchange: the array is nil":             group.Exchange(r.g, none),
		"the array has 3 parts and the group 4":        group.Exchange(r.g, narrow),
		"part 0 of the array is on device 0":           group.Exchange(reversed, a),
		"group.ExchangeDuring: the function is nil":    group.ExchangeDuring(r.g, a, nil),
		"group.Dot: the arrays have different layouts": group.Dot(r.g, each, a, periodic),
		"group.Dot: the array is nil":                  group.Dot(r.g, each, a, none),
		"given 3 buffers for 4 devices":                group.Sum(r.g, each[:3], a),
		"buffer 0: its length is 2, and must be 1":     group.Sum(r.g, pairs, a),
		"buffer 3: its length is 2, and must be 1":     group.AllReduce(r.g, group.OpSum, last(pairs[3])),
		"buffer 3 is on device 2":                      group.AllReduce(r.g, group.OpSum, last(each[2])),
		"buffer 3: the view is of an array":            group.AllReduce(r.g, group.OpSum, last(a.Part(4))),
		"3 is not OpSum":                               group.AllReduce(r.g, 3, each),
		"1 list of buffers for 4 devices":              r.g.Do(nothing, nil),
		"a view cannot be freed":                       a.Part(0).Free(),
	} {
		assert.ErrorIs(t, err, devmgr.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}

	freed, err := group.NewArray[int32](r.g, l)
	r.ok(err, freed.Free())
	for _, err := range []error{
		freed.Free(), group.Exchange(r.g, freed), group.Sum(r.g, each, freed),
		group.AllReduce(r.g, group.OpSum, last(freed.Interior(3))),
	} {
		assert.ErrorIs(t, err, devmgr.ErrFreed)
	}
	assert.EqualValues(t, 10, agreed(r, each))
	for i := range r.qs {
		assert.Equal(t, []int32{0, values[i], 0}, read(r, i, a.Part(i)))
	}
}

func TestRunningOutOfMemoryLeavesNothingBehind(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	cfg.Pool.Max = config.Bytes(8 << 20)
	r := newRig(t, cfg)
	const n = 6 << 20 / 4
	each := buffersOf[int32](r, n)
	r.ok(devmgr.Fill(r.qs[0], each[0], 1), devmgr.Fill(r.qs[1], each[1], 2))
	assert.ErrorIs(t, group.AllReduce(r.g, group.OpSum, each), devmgr.ErrOutOfMemory)
	assert.ErrorIs(t, errorOf(group.NewArray[int32](r.g, group.Layout{Planes: 2, PlaneLen: n})), devmgr.ErrOutOfMemory)
	assert.Equal(t, []int32{1}, read(r, 0, each[0].Slice(0, 1)))
	assert.Equal(t, []int32{2}, read(r, 1, each[1].Slice(n-1, n)))
}

// doomed opens four host devices for a test that makes their queues fail.
func doomed(t *testing.T, cfg config.Config) *rig {
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.ErrorIs(t, m.Close(), devmgr.ErrQueueFailed) })
	g, err := group.All(m, "compute")
	require.NoError(t, err)
	return &rig{T: t, ctx: t.Context(), m: m, g: g, qs: g.Queues()}
}

func TestAFailureOnOneDeviceReachesEveryWaiter(t *testing.T) {
	type array = *group.Array[int32]
	type buffers = group.Buffers[int32]
	for name, f := range map[string]func(*rig, array, buffers) error{
		"Barrier":   func(r *rig, _ array, _ buffers) error { return r.g.Barrier() },
		"Exchange":  func(r *rig, a array, _ buffers) error { return group.Exchange(r.g, a) },
		"Dot":       func(r *rig, a array, each buffers) error { return group.Dot(r.g, each, a, a) },
		"AllReduce": func(r *rig, _ array, each buffers) error { return group.AllReduce(r.g, group.OpSum, each) },
	} {
		for _, machine := range machines[:2] {
			for _, known := range []bool{false, true} {
				r := doomed(t, machine.config(t))
				a := arrayOf[int32](r, group.Layout{Planes: 4, PlaneLen: 2, Ghosts: 3}, nil)
				each := buffersOf[int32](r, 1)
				release := r.hold(2)
				r.runGo(2, func() { panic("planted") })
				if known {
					release()
					require.Error(t, r.qs[2].Sync(r.ctx))
				}
				assert.Equal(t, known, f(r, a, each) != nil)
				release()
				for i, q := range r.qs {
					err := q.Sync(r.ctx)
					assert.ErrorIs(t, err, devmgr.ErrQueueFailed, "%s on %s, device %d", name, machine.name, i)
					assert.ErrorContains(t, err, "planted")
				}
				assert.ErrorIs(t, r.g.Sync(r.ctx), devmgr.ErrQueueFailed)
			}
		}
	}
}

func TestSyncReturnsWhenItsContextEnds(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	defer r.hold(3)()
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	assert.ErrorIs(t, r.g.Sync(ctx), context.Canceled)
}

func TestDoLendsEveryDevicesHandlesAtOnce(t *testing.T) {
	everywhere(t, func(r *rig) {
		each, failure := buffersOf[float32](r, 8), errors.New("the library failed")
		var uses [][]devmgr.AnyBuffer
		var want []devmgr.Native
		for i, q := range r.qs {
			uses = append(uses, []devmgr.AnyBuffer{each[i]})
			r.ok(q.Do(func(n devmgr.Native) error { want = append(want, n); return nil }, each[i]))
		}
		calls := 0
		assert.ErrorIs(r, r.g.Do(func(natives []devmgr.Native) error {
			calls++
			assert.Equal(r, want, natives)
			return failure
		}, uses...), failure)
		uses[0], uses[1] = uses[1], uses[0]
		assert.ErrorIs(r, r.g.Do(func([]devmgr.Native) error { calls++; return nil }, uses...), devmgr.ErrInvalid)
		assert.Equal(r, 1, calls)
		r.ok(r.g.Barrier(), r.g.Sync(r.ctx))
	})
}

func TestATimelineShowsTheCallsByTheirNames(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	a, each := arrayOf[float64](r, group.Layout{Planes: 4, PlaneLen: 2, Ghosts: 1}, nil), buffersOf[float64](r, 1)
	file := t.TempDir() + "/timeline.json"
	r.ok(r.m.StartTimeline(file), group.Exchange(r.g, a), group.Dot(r.g, each, a, a), errorOf(r.m.StopTimeline()))
	recording, err := timeline.ReadFile(file)
	r.ok(err)
	var names []string
	for _, span := range recording.Spans {
		names = append(names, span.Name)
	}
	assert.Subset(t, names, []string{"group.Exchange", "group.Dot", "group.Dot tiles", "group.Dot finish"})
}
