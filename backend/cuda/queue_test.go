//go:build cgo && linux

package cuda_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

// onPlainAndMapped runs a check on an allocation, and on pages that the driver sees as many.
func onPlainAndMapped(t *testing.T, size int64, check func(*testing.T, *rig, backend.Ref)) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		t.Run("plain", func(t *testing.T) { check(t, r.in(t), r.in(t).memory(r.Alloc, size)) })
		t.Run("mapped", func(t *testing.T) {
			if r.info.PageSize != page {
				t.Skipf("the page size is %d", r.info.PageSize)
			}
			check(t, r.in(t), r.in(t).mapped(size))
		})
	})
}

// directAndReplayed gives two ways to run a fill or a copy.
func directAndReplayed(r *rig) map[string]func(backend.Command) error {
	return map[string]func(backend.Command) error{
		"direct": func(c backend.Command) error {
			if c.Pattern != nil {
				return r.q.Fill(c.Dst, c.Box.Width, c.Pattern)
			}
			return r.q.Copy(c.Dst, c.Src, c.Box)
		},
		"replayed": func(c backend.Command) error {
			graph, err := r.NewGraph([]backend.Node{{Command: c, Context: r.Context}})
			if err != nil {
				return err
			}
			return errors.Join(r.q.Replay(graph), r.q.Finish(), graph.Close())
		},
	}
}

func TestPatternsFillExactlyTheirPlace(t *testing.T) {
	const size = 2 * page
	onPlainAndMapped(t, size, func(t *testing.T, r *rig, data backend.Ref) {
		for way, run := range directAndReplayed(r) {
			for _, pattern := range []string{
				"0", "01", "01234567", "0123456789abcdef", "0123456701234567", "0123012301230123",
			} {
				n := int64(len(pattern))
				// To the last byte; across the seam; and long enough to be doubled, by an odd amount.
				for _, place := range [][2]int64{
					{size - n, n}, {size - 7*n, 7 * n}, {page - 3*n, 7 * n}, {n, size - 4*n},
				} {
					what := fmt.Sprintf("%s: %q at %d for %d bytes", way, pattern, place[0], place[1])
					r.ok(r.q.Fill(data, size, []byte{0}))
					err := run(backend.Command{
						Dst: at(data, place[0]), Box: backend.Linear(place[1]), Pattern: []byte(pattern),
					})
					want := make([]byte, size)
					copy(want[place[0]:], bytes.Repeat([]byte(pattern), int(place[1]/n)))
					assert.True(t, assert.NoError(t, err, what) && bytes.Equal(want, r.read(data, size)), what)
				}
			}
		}
		assert.ErrorIs(t, r.q.Fill(data, 96, make([]byte, 3)), backend.ErrRefused)
	})
}

func TestBoxesMaySpanPagesAndHaveManyRows(t *testing.T) {
	const half = 2 * page
	pitch := func(row, plane int64) backend.Pitch { return backend.Pitch{Row: row, Plane: plane} }
	onPlainAndMapped(t, 2*half, func(t *testing.T, r *rig, data backend.Ref) {
		start := make([]byte, 2*half)
		for i := range half {
			start[i] = byte(i % 251)
		}
		for way, run := range directAndReplayed(r) {
			for _, box := range []backend.Box{
				backend.Linear(half),
				{Width: 4, Rows: 100, Planes: 100, Dst: pitch(4, 400), Src: pitch(400, 40000)},
				{Width: 400, Rows: 1, Planes: 100, Dst: pitch(400, 40000), Src: pitch(400, 400)},
				{Width: 8, Rows: 100000, Planes: 1, Dst: pitch(40, 4000000), Src: pitch(24, 2400000)},
				{Width: 8, Rows: 1, Planes: 2, Dst: pitch(8, 8*300000), Src: pitch(8, 8)},
			} {
				what := fmt.Sprintf("%s: %+v", way, box)
				r.ok(r.q.Write(data, start))
				err := run(backend.Command{Dst: at(data, half), Src: data, Box: box})
				want := bytes.Clone(start)
				box.CopyBytes(want[half:], start)
				assert.True(t, assert.NoError(t, err, what) && bytes.Equal(want, r.read(data, 2*half)), what)
			}
		}
	})
}

func TestRunsAndRowsMayBeLongerThanTheDriversPitch(t *testing.T) {
	const row = 1<<31 + 8
	onBoth(t, cudadouble.Options{Memory: 8 << 30}, func(t *testing.T, r *rig) {
		if r.info.Memory < 8<<30 {
			t.Skip("the device is too small")
		}
		wide, packed := r.memory(r.Alloc, 2*row), r.memory(r.Alloc, 8)
		for way, run := range directAndReplayed(r) {
			r.ok(r.q.Write(packed, []byte(way[:4]+"over")))
			r.ok(run(backend.Command{Dst: wide, Src: packed, Box: backend.Box{Width: 4, Rows: 2, Planes: 1,
				Dst: backend.Pitch{Row: row, Plane: 2 * row}, Src: backend.Pitch{Row: 4, Plane: 8}}}))
			assert.Equal(t, way[:4]+" over", fmt.Sprintf("%s %s", r.read(wide, 4), r.read(at(wide, row), 4)))
			if r.info.Name == "CUDA double" {
				continue // it would need the memory
			}
			r.ok(run(backend.Command{Dst: wide, Box: backend.Linear(2 * row), Pattern: []byte(way[:1])}))
			assert.Equal(t, way[:1], string(r.read(at(wide, 2*row-1), 1)))
			r.ok(r.q.Write(at(wide, row-4), []byte(way[:4])))
			r.ok(run(backend.Command{Dst: at(wide, row), Src: wide, Box: backend.Linear(row)}))
			assert.Equal(t, way[:4], string(r.read(at(wide, 2*row-4), 4)))
		}
	})
}

func TestALaunchMayTakeAllLocalMemoryAndNoMore(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		k, out := r.kernel("scratch"), r.memory(r.Alloc, 8)
		launch := func(total int64) error {
			return r.q.Launch(&backend.Launch{
				Kernel: k, Dims: 1, Groups: [3]int{1, 1, 1}, Group: [3]int{2, 1, 1},
				Args: []backend.Arg{
					{Kind: backend.ArgBuffer, Ref: out},
					{Kind: backend.ArgLocal, Size: total - 32}, {Kind: backend.ArgLocal, Size: 32},
				},
			})
		}
		most := r.info.LocalMemory - k.Info().LocalMemory
		assert.ErrorIs(t, launch(most+32), backend.ErrRefused)
		assert.ErrorIs(t, launch(1<<32+64), backend.ErrRefused)
		r.ok(launch(most))
		assert.Equal(t, word(7), r.read(at(out, 4), 4))
	})
}

func TestALaunchWithTooFewArgumentsIsRefused(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{}) {
		r := open(t, load(t), 0)
		data := r.memory(r.Alloc, 4)
		l := backendtest.Add(r.kernel("add"), data, data, 1)
		l.Args = l.Args[:3]
		assert.ErrorContains(t, r.q.Launch(l), "takes 4 arguments, not 3")
	}
}

func TestEveryQueueHasAGateOfItsOwn(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{}) {
		return
	}
	r := open(t, load(t), 0)
	e, err := r.NewEvent()
	r.ok(errors.Join(err, r.q.Gate(), r.q.Record(e)))
	for range 1100 { // more than one block of counters
		q, err := r.NewQueue(0)
		r.ok(err)
		r.later(q.Close)
		r.ok(errors.Join(q.Gate(), q.OpenGate(), q.Finish()))
	}
	done, err := r.Poll(e)
	require.NoError(t, err)
	assert.False(t, done)
	r.ok(errors.Join(r.q.OpenGate(), r.Await(e), r.ReleaseEvent(e)))
}
