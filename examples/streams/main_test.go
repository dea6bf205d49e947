package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/timeline"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestTheKeptTimelineHasAOneQueueStepAndAFourQueueStep(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		for _, cfg.Debug = range []bool{true, false} {
			path, o := filepath.Join(t.TempDir(), "kept.json"), options{mib: 1, pieces: 8, repeats: 2, long: time.Millisecond}
			if cfg.Debug {
				o.timeline = path
			} else {
				cfg.Timeline.File = path
			}
			var out strings.Builder
			require.NoError(t, run(t.Context(), cfg, o, &out))
			assert.Contains(t, out.String(), "timeline kept in "+path)

			traces, err := timeline.ReadFiles(path)
			require.NoError(t, err)
			report := timeline.Analyze(traces...)
			require.Len(t, report.Steps, 2)
			for i, want := range []trial{oneQueue, fourQueues} {
				assert.Equal(t, want.name, report.Steps[i].Name)
				assert.EqualValues(t, 1<<20, report.Steps[i].Devices[0].Download.Bytes)
			}
			kernelsByQueue := map[int]int{}
			for _, span := range traces[0].Spans {
				if span.Kind == timeline.KindKernel {
					kernelsByQueue[span.Queue]++
				}
			}
			assert.Len(t, kernelsByQueue, 4)
		}
	})
}

func TestVerifyFindsOneWrongElement(t *testing.T) {
	got := []uint32{churn(5, 9), churn(6, 9), churn(7, 9), churn(8, 9)}
	require.NoError(t, verify(got, 5, 9))
	assert.ErrorContains(t, verify(got, 6, 9), "element 0")
	got[3]++
	assert.ErrorContains(t, verify(got, 5, 9), "element 3")
}

func TestARecorderThatSerialisesOrMismeasuresMissesItsTarget(t *testing.T) {
	made := func(one, four float64) samples {
		return samples{copyAlone.name: {5}, kernelAlone.name: {5}, oneQueue.name: {one}, fourQueues.name: {99, four, 0}}
	}
	good := results{off: made(10, 6), on: made(10, 6.1), hidden: made(0, 0.8)}
	assert.True(t, report(io.Discard, good, 99, 100))
	assert.False(t, report(io.Discard, good, 97, 100))
	assert.False(t, report(io.Discard, results{good.off, made(10, 6.3), good.hidden}, 99, 100))
	assert.False(t, report(io.Discard, results{good.off, good.on, made(0, 0.1)}, 99, 100))
}

func TestBadFlagsAreNamed(t *testing.T) {
	for name, o := range map[string]options{
		"--mib": {mib: -1}, "--repeats": {}, "--long": {repeats: 1}, "--pieces": {repeats: 1, long: 1, pieces: 5},
	} {
		assert.ErrorContains(t, run(t.Context(), config.Default(), o, io.Discard), name)
	}
}
