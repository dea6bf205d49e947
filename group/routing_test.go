package group_test

import (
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
	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// spreadOut puts on each of this rank's devices the values of its part.
func spreadOut[T any](r *rig, values func(part int) []T) (each group.Buffers[T]) {
	first, _ := r.g.Parts()
	for i, q := range r.qs {
		own := values(first + i)
		b, err := devmgr.Alloc[T](q, len(own))
		r.ok(err, devmgr.Upload(q, b, own))
		each = append(each, b)
	}
	r.Cleanup(func() { assert.NoError(r, each.Free()) })
	return each
}

// sendsInOrder checks one way of running Send. Each destination has one element too many, which must stay as it is.
func sendsInOrder[T comparable](r *rig, routing *group.Routing, to [][]int32, element func(part, i int) T,
	run func(step func(*group.Group) error) error,
) {
	sent, want := make([][]T, len(to)), make([][]T, len(to))
	for from := range to {
		for i, part := range to[from] {
			if sent[from] = append(sent[from], element(from, i)); part >= 0 {
				want[part] = append(want[part], element(from, i))
			}
		}
	}
	src := spreadOut(r, func(part int) []T { return sent[part] })
	dst := spreadOut(r, func(part int) []T { return make([]T, len(want[part])+1) })
	r.ok(run(func(g *group.Group) error { return group.Send(g, routing, dst, src) }))
	first, _ := r.g.Parts()
	for i := range r.qs {
		require.Equal(r, len(want[first+i]), routing.Arrivals(i))
		require.True(r, slices.Equal(append(want[first+i], *new(T)), read(r, i, dst[i])), "part %d", first+i)
	}
}

// routingsDeliver draws the same destinations on every rank: anywhere, all to one part, and none at all.
func routingsDeliver(r *rig) {
	_, parts := r.g.Parts()
	random := rand.New(rand.NewPCG(4, 4))
	anywhere := func() int32 { return random.Int32N(int32(parts)+2) - 2 }
	for round, draw := range []func() int32{anywhere, func() int32 { return int32(parts - 1) }, anywhere, nil} {
		to := make([][]int32, parts)
		for part := range to {
			for n := random.IntN(20_000 >> (4 * round)); n > 0 && draw != nil && part != round; n-- {
				to[part] = append(to[part], draw())
			}
		}
		routing, err := group.NewRouting(r.g, spreadOut(r, func(part int) []int32 { return to[part] }))
		r.ok(err)
		word := func(part, i int) int32 { return int32(part<<20 | i) }
		sendsInOrder(r, routing, to, word, func(step func(*group.Group) error) error { return step(r.g) })
		sendsInOrder(r, routing, to, word, func(step func(*group.Group) error) error {
			return r.g.Batch(func() error { r.ok(step(r.g), step(r.g)); return step(r.g) })
		})
		odd := func(part, i int) [3]byte { return [3]byte{byte(part), byte(i), byte(i >> 8)} }
		sendsInOrder(r, routing, to, odd, func(step func(*group.Group) error) error {
			graph, err := r.g.Capture(step)
			r.ok(err, r.g.Replay(graph), r.g.Replay(graph))
			return graph.Close()
		})
		r.ok(routing.Free())
	}
}

func TestRoutingsDeliverInOrder(t *testing.T) { everywhere(t, routingsDeliver) }

// oneBadPartRefusesARouting has only the last part at fault.
func oneBadPartRefusesARouting(r *rig) {
	_, parts := r.g.Parts()
	_, err := group.NewRouting(r.g, spreadOut(r, func(part int) []int32 { return []int32{0, int32(part + 1)} }))
	assert.ErrorIs(r, err, devmgr.ErrInvalid)
	assert.ErrorContains(r, err, "element 1 of part")

	to := spreadOut(r, func(int) []int32 { return []int32{0} })
	if first, _ := r.g.Parts(); first+len(to) == parts {
		to = to[1:]
	}
	_, err = group.NewRouting(r.g, to)
	assert.ErrorContains(r, err, "it is given")
}

func TestRoutingsOverRanks(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, mpi mpitest.MPI) {
		if mpi.OnRanks(t, 3) {
			r := newWorldRig(t, unlikeRanks(t, testrig.Host))
			oneBadPartRefusesARouting(r)
			routingsDeliver(r)
		}
	})
}

func TestARefusedSendChangesNothing(t *testing.T) {
	const n = 400_000
	cfg := testrig.Config(t, testrig.Host)
	cfg.Pool.Max = config.Bytes(16 << 20)
	r := newRig(t, cfg)
	oneBadPartRefusesARouting(r)
	routing, err := group.NewRouting(r.g, spreadOut(r, func(part int) []int32 {
		return slices.Repeat([]int32{int32(1 - part)}, n)
	}))
	r.ok(err)
	src := spreadOut(r, func(int) [][3]int32 { return slices.Repeat([][3]int32{{1}}, n) })
	dst := spreadOut(r, func(int) [][3]int32 { return make([][3]int32, n) })
	type buffers = group.Buffers[[3]int32]
	for cause, err := range map[string]error{
		"and 400000 arrive there":   group.Send(r.g, routing, buffers{dst[0], dst[1].Slice(1, n)}, src),
		"the routing is for 400000": group.Send(r.g, routing, dst, buffers{src[0], src[1].Slice(1, n)}),
		"1 buffer for 2 devices":    group.Send(r.g, routing, dst[:1], src),
		"and must be on":            group.Send(r.g, routing, buffers{dst[1], dst[0]}, src),
		"ReadOnly":                  group.Send(r.g, routing, buffers{dst[0], dst[1].ReadOnly()}, src),
		"overlap":                   group.Send(r.g, routing, dst, dst),
		"the routing is nil":        group.Send(r.g, nil, dst, src),
		"other parts":               group.Send(r.first(1).g, routing, dst[:1], src[:1]),
	} {
		assert.ErrorIs(t, err, devmgr.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
	assert.ErrorIs(t, group.Send(r.g, routing, dst, src), devmgr.ErrOutOfMemory)
	r.ok(routing.Free())
	assert.ErrorIs(t, group.Send(r.g, routing, dst, src), devmgr.ErrFreed)
	assert.ErrorIs(t, routing.Free(), devmgr.ErrFreed)
	for i := range dst {
		assert.False(t, slices.Contains(read(r, i, dst[i]), [3]int32{1}))
	}
}

func TestFreeingARoutingCutsNoSendShort(t *testing.T) {
	var freeing sync.WaitGroup
	var atLaunch atomic.Pointer[func()]
	r := newRig(t, testrig.Config(t, testrig.Host), devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "Launch" && atLaunch.Load() != nil {
			(*atLaunch.Swap(nil))()
		}
		return nil
	}))
	to := [][]int32{{0}, {1}}
	routing, err := group.NewRouting(r.g, spreadOut(r, func(part int) []int32 { return to[part] }))
	r.ok(err)
	atLaunch.Store(new(func() {
		freeing.Go(func() { assert.NoError(t, routing.Free()) })
		time.Sleep(10 * time.Millisecond) // lets Free run, if it does not wait for the Send
	}))
	sendsInOrder(r, routing, to, func(part, _ int) int32 { return int32(part + 1) },
		func(send func(*group.Group) error) error { return send(r.g) })
	freeing.Wait()
}
