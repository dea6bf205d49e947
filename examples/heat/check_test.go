package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// fault gives what arrives in a halo, from what was sent in this step and in the one before.
type fault func(step int, now, before []float32) []float32

// solve runs on two host devices, passes the upper one's halo through a fault, and checks the field.
func solve(t *testing.T, p Problem, arrives fault) error {
	cfg := config.Default()
	cfg.Backend = config.BackendHost
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	g, err := group.All(m, "compute")
	require.NoError(t, err)
	s, err := NewSolver(g, p)
	require.NoError(t, err)

	q := g.Queues()[1]
	var before []float32
	for step := range p.Steps {
		now := make([]float32, p.Size*p.Size)
		below, _ := s.Ghosts(1)
		require.NoError(t, errors.Join(group.Exchange(g, s.Field), devmgr.Download(q, now, below)))
		if step == 0 {
			before = now
		}
		require.NoError(t, errors.Join(devmgr.Upload(q, below, arrives(step, now, before)), s.Interior(), s.Edges()))
		before = now
	}
	result, err := s.Result()
	require.NoError(t, errors.Join(err, s.Free(), m.Close()))
	return p.Check(io.Discard, result)
}

func TestTheCheckPassesOnlyIfTheHalosArrive(t *testing.T) {
	slow.Test(t)
	for _, p := range []Problem{NewProblem(32, 2), NewProblem(21, 40), NewProblem(16, 200), NewProblem(5, 500)} {
		t.Run(fmt.Sprintf("size %d, %d steps", p.Size, p.Steps), func(t *testing.T) {
			once := func(value float32) fault {
				return func(step int, now, _ []float32) []float32 {
					if step == p.Steps/2 {
						return slices.Repeat([]float32{value}, len(now))
					}
					return now
				}
			}
			assert.NoError(t, solve(t, p, func(_ int, now, _ []float32) []float32 { return now }))
			for name, f := range map[string]fault{
				"a step late": func(_ int, _, before []float32) []float32 { return before },
				"lost once":   once(0),
				"not numbers": once(float32(math.NaN())),
			} {
				assert.ErrorContains(t, solve(t, p, f), "the field is wrong", name)
			}
		})
	}
}

func TestTheHashSeesOneBitAndThePlaceOfEachPlane(t *testing.T) {
	a, b := []float32{1, 2}, []float32{3, 4}
	hash := func(first, second []float32) uint64 { return compare(first, a, 0).Merge(compare(second, b, 1)).Hash }
	assert.NotEqual(t, hash(a, b), hash(b, a))
	assert.NotEqual(t, hash(a, b), hash(a, []float32{3, math.Nextafter32(4, 5)}))
}
