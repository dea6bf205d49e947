package replay

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/trace"
)

const (
	header = "op,id,size,stream\n"
	mib    = 1 << 20
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quiet(string) {}

func card(memory int64) config.Config { return Simulate(config.Default(), config.Bytes(memory)) }

func parse(t *testing.T, text string) trace.Trace {
	t.Helper()
	parsed, err := trace.Read(strings.NewReader(text), "test")
	require.NoError(t, err)
	return parsed
}

func run(t *testing.T, cfg config.Config, events trace.Trace, passes int) Result {
	t.Helper()
	r, err := Run(t.Context(), cfg, events, passes, quiet)
	require.NoError(t, err)
	return r
}

// churn frees at random among buffers of very different sizes, and leaves some live.
func churn(t *testing.T, seed uint64) trace.Trace {
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	text.WriteString(header)
	var sizes [12]int
	for range 300 {
		id, op := random.IntN(len(sizes)), "alloc"
		size := 1 + random.IntN(mib<<random.IntN(6))
		if sizes[id] != 0 {
			op, size, sizes[id] = "free", sizes[id], 0
		} else {
			sizes[id] = size
		}
		fmt.Fprintf(&text, "%s,%d,%d,%d\n", op, id, size, id%3)
	}
	return parse(t, text.String())
}

func TestThePoolSeesTheTraceAndNothingElse(t *testing.T) {
	events := churn(t, 1)
	p, err := newPlayer(card(1<<30), events)
	require.NoError(t, err)
	for pass := int64(1); pass <= 2; pass++ {
		require.NoError(t, p.pass(t.Context()))
		pool := p.device.Stats().Device
		assert.Equal(t, events.PeakLive, pool.PeakLive)
		assert.Equal(t, pass*int64(events.Buffers), pool.Allocations)
		assert.Zero(t, pool.Live)
	}
	assert.NoError(t, p.close())
}

func TestTheFirstPassIsReportedApartFromTheWarmOnes(t *testing.T) {
	events := churn(t, 2)
	once, often := run(t, card(1<<30), events, 1), run(t, card(1<<30), events, 6)
	assert.Equal(t, once.PeakReserved, often.PeakReserved)
	assert.GreaterOrEqual(t, once.PeakReserved, events.PeakLive)
	require.Len(t, often.Passes, 6)
	assert.Equal(t, often.Passes[5].PeakReserved, often.WarmPeakReserved)
	assert.Positive(t, often.Passes[0].DriverCalls)
	assert.Zero(t, often.Passes[5].DriverCalls)
}

func TestATraceThatDoesNotFitNamesItsEventAndLeaksNothing(t *testing.T) {
	r := run(t, card(100*mib), parse(t, header+"alloc,1,60000000,0\nalloc,2,0,0\nalloc,3,50000000,0\n"), 3)
	assert.False(t, r.Fits)
	require.NotNil(t, r.Failure)
	assert.Equal(t, Failure{Pass: 1, Event: 3, Requested: 50000000, Message: r.Failure.Message}, *r.Failure)
	assert.Contains(t, r.Failure.Message, "out of device memory")
}

func TestASystemThatCannotSimulateTheCardGivesNoVerdict(t *testing.T) {
	_, err := Run(t.Context(), card(1<<49), parse(t, header+"alloc,1,100000000,0\n"), 1, quiet)
	assert.ErrorContains(t, err, "too few addresses")
}

func TestStreamsBeyondTheLimitShareQueues(t *testing.T) {
	var text strings.Builder
	for stream := range MaxQueues + 3 {
		fmt.Fprintf(&text, "alloc,%d,100,%[1]d\n", stream)
	}
	r := run(t, card(1<<30), parse(t, header+text.String()), 1)
	assert.True(t, r.Fits)
	assert.Equal(t, []int{MaxQueues + 3, MaxQueues}, []int{r.Streams, r.Queues})
}

func TestCancellingEndsARunAndASearch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Run(ctx, card(1<<30), churn(t, 1), 3, quiet)
	assert.ErrorIs(t, err, context.Canceled)
	_, err = Tune(ctx, config.Default(), []Log{{Trace: churn(t, 1)}}, quiet)
	assert.ErrorIs(t, err, context.Canceled)
}

// grows replays on a large card with a pool of a fixed size.
func grows(t *testing.T, events trace.Trace, growth string, size int64) bool {
	cfg := card(64 << 30)
	cfg.Pool = config.Pool{Initial: config.Bytes(size), Max: config.Bytes(size), Growth: growth}
	r, calls := run(t, cfg, events, provingPasses), int64(0)
	for _, pass := range r.Passes {
		calls += pass.DriverAllocations
	}
	return !r.Fits || calls != 0
}

func TestTuneFindsTheSmallestPoolThatNeverGrows(t *testing.T) {
	for _, growth := range []string{config.GrowthPages, config.GrowthSlabs} {
		for seed := range uint64(4) {
			cfg, events := config.Default(), churn(t, seed)
			cfg.Pool.Growth = growth
			tuning, err := Tune(t.Context(), cfg, []Log{{Trace: events}}, quiet)
			require.NoError(t, err)
			size := tuning.Pool.Max.Of(0)
			assert.True(t, tuning.Exhaustive)
			assert.False(t, grows(t, events, growth, size))
			for smaller := size - Step; smaller > events.PeakLive-Step; smaller -= Step {
				assert.True(t, grows(t, events, growth, smaller), "%s, seed %d: %d serves too", growth, seed, smaller)
			}
		}
	}
}

func TestTuneHeedsSplitAndOpenCLsSlabs(t *testing.T) {
	cfg := config.Default()
	cfg.Backend, cfg.Split = config.BackendOpenCL, 3
	tuning, err := Tune(t.Context(), cfg, []Log{{Trace: parse(t, header+"alloc,1,3000000,0\n")}}, quiet)
	require.NoError(t, err)
	assert.Equal(t, "pool:\n  initial: 12MiB\n  max: 12MiB\n  growth: slabs\n", tuning.Pool.YAML())
}

func TestTuneRefusesWhatItCannotSize(t *testing.T) {
	_, err := Tune(t.Context(), config.Default(), []Log{{Trace: parse(t, header)}}, quiet)
	assert.ErrorContains(t, err, "allocates nothing")
	_, err = Tune(t.Context(), config.Default(),
		[]Log{{Trace: parse(t, header+"alloc,1,4000000000000000000,0\n")}}, quiet)
	assert.ErrorContains(t, err, "more than 16TiB")
}

func TestPublicTracesFitAndSettle(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join("..", "..", "..", "shared", "traces", "*.csv"))
	if len(paths) == 0 {
		t.Skip("the public traces are not beside the checkout")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		r := run(t, card(80<<30), parse(t, string(text)), 3)
		require.True(t, r.Fits, path)
		assert.Zero(t, r.Passes[2].DriverCalls, path)
	}
}
