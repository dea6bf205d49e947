package main

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestEveryBackendAndAnyCrewGiveThePublishedResultAndTheSameCounts(t *testing.T) {
	const photons, seed = 200_003, 7
	var want tally
	for photon := range uint64(photons) {
		want[follow(seed, photon, int64(fixed(albedo)), int64(fixed(thickness)), int64(fixed(anisotropy)))]++
	}
	var counts strings.Builder
	require.NoError(t, check(&counts, want, photons))

	same := func(t *testing.T, cfg config.Config, workers int) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), cfg, options{photons: photons, workers: workers, seed: seed}, &out))
		assert.Contains(t, out.String(), counts.String())
		assert.Contains(t, out.String(), "contexts created: 1;")
	}
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		cfg.Debug = true
		same(t, cfg, 5)
		cfg.Split, cfg.Devices.List = 1, append(cfg.Devices.List, config.Selector{Index: 0})[:1]
		same(t, cfg, 1)
		cfg.Devices.List = append(cfg.Devices.List, config.Selector{Backend: config.BackendHost, Index: 1})
		same(t, cfg, 3)
	})
}

func TestFixedPointDrawsFollowTheirFormulas(t *testing.T) {
	for i := range counter(10_000) {
		c, twin := i, i
		path := -math.Log(float64(twin.draw()>>32|1) / (1 << 32))
		require.InDelta(t, path, float64(c.drawPath())/one, 1e-6)
		const g = anisotropy
		ratio := (1 - g*g) / (1 - g + 2*g*float64(twin.drawFraction())/one)
		require.InDelta(t, (1+g*g-ratio*ratio)/(2*g), float64(c.drawDeflection(int64(fixed(g))))/one, 2e-6)
	}
}

func TestBatchesShrinkAtOnceAndGrowWithCare(t *testing.T) {
	assert.EqualValues(t, 1<<20, nextSize(1<<24, 16*batchTime))
	assert.EqualValues(t, 1<<21, nextSize(1<<20, 0))
	assert.EqualValues(t, smallestBatch, nextSize(smallestBatch, 100*batchTime))
	assert.EqualValues(t, largestBatch, nextSize(largestBatch, 0))
}

func TestOneFailedLaunchStopsEveryWorkerAndLeaksNothing(t *testing.T) {
	broken := errors.New("broken")
	var launches atomic.Int32
	m, err := devmgr.Open(testrig.Config(t, testrig.Host), devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "Launch" && launches.Add(1) == 10 {
			return broken
		}
		return nil
	}))
	require.NoError(t, err)
	_, _, err = simulate(context.Background(), m, options{photons: 1e15, workers: 4})
	assert.ErrorIs(t, err, broken)
	assert.NotErrorAs(t, m.Close(), new(*devmgr.LeakError))
}

func TestWrongCountsAreErrors(t *testing.T) {
	assert.NoError(t, check(io.Discard, tally{97_390, 660_960, 241_650}, 1e6))
	assert.ErrorContains(t, check(io.Discard, tally{99_390, 660_960, 239_650}, 1e6), "reflectance")
	assert.ErrorContains(t, check(io.Discard, tally{97_390, 658_000, 244_610}, 1e6), "transmittance")
	assert.ErrorContains(t, check(io.Discard, tally{97_390, 660_960, 241_649}, 1e6), "999999 photons")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for name, o := range map[string]options{"--photons": {photons: -1, workers: 1}, "--workers": {}} {
		assert.ErrorContains(t, run(t.Context(), config.Default(), o, io.Discard), name)
	}
}
