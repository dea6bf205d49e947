package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/trace"
)

// The sums are from a separate implementation in C++. Its exp2 and pow may round a rare size differently.
func TestTheWorkloadsDoNotChange(t *testing.T) {
	sum := func(w workload) (total op) {
		for _, o := range w {
			total = op{total.slot + o.slot, total.size + o.size}
		}
		return total
	}
	assert.Equal(t, op{215, 4934}, mixed(1)[0])
	assert.Equal(t, 2547526, sum(mixed(1)).slot)
	assert.InDelta(t, 480856378674, sum(mixed(1)).size, 10)
	assert.InDelta(t, 87198906148, sum(smallChurn(1, 200_000, 1024)).size, 10)
	assert.InDelta(t, 120482942883, sum(growth()).size, 10)
}

func TestAnArrayGrowsBeforeItsPredecessorIsFreed(t *testing.T) {
	w := growth()
	lastStep, live := w[len(w)-16:], 0
	for _, o := range lastStep {
		live += o.size
	}
	predecessor := w[len(w)-18].size
	assert.Equal(t, live+predecessor, w.peakLive())
}

func TestHolesLieBetweenLiveBuffers(t *testing.T) {
	sizes := make([]int, 16)
	for _, o := range holes(3, 10) {
		sizes[o.slot] = o.size
	}
	for slot, size := range sizes {
		assert.Equal(t, slot > 10 && slot%2 == 1, size > 0, "slot %d", slot)
	}
}

func TestATraceKeepsItsOrderAndItsPeak(t *testing.T) {
	const text = "op,id,size,stream\nalloc,1,100,0\nalloc,2,0,0\nalloc,3,30,1\nfree,1,100,0\nfree,2,0,0\nalloc,4,50,0\n"
	events, err := trace.Read(strings.NewReader(text), "trace.csv")
	require.NoError(t, err)
	w := fromTrace(events)
	assert.Equal(t, workload{{0, 100}, {1, 30}, {0, 0}, {0, 50}}, w)
	assert.EqualValues(t, events.PeakLive, w.peakLive())
}

func TestAFileGivesBackTheStartOfItsWorkload(t *testing.T) {
	path, w := filepath.Join(t.TempDir(), "ops"), growth()
	require.NoError(t, w.save(path))
	got, err := loadWorkload(path, 9)
	require.NoError(t, err)
	assert.Equal(t, w[:9], got)
	_, err = loadWorkload(path, len(w)+1)
	assert.ErrorContains(t, err, "fewer than")
}

func TestTheUnsettledWorkloadsVaryWithTheirSeedAndHaveManySizes(t *testing.T) {
	for _, generate := range []func(int) workload{particles, mesh, phases} {
		w, sizes := generate(1), map[int]bool{}
		assert.Equal(t, w, generate(1))
		assert.NotEqual(t, w.peakLive(), generate(2).peakLive())
		assert.InDelta(t, 2, w.opsPerPair(), 0.001)
		for _, o := range w {
			sizes[o.size] = true
		}
		assert.Greater(t, len(sizes), 500)
	}
}

func TestTheTunedLimitCountsAHoleThatIsTooSmall(t *testing.T) {
	limit, err := workload{{0, 3 * mib}, {1, 100}, {0, 4 * mib}}.tunedLimit()
	require.NoError(t, err)
	assert.Equal(t, 8*mib, limit)
}
