package devmgr_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/replay"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/internal/trace"
	"github.com/gpuyard/gpuyard/timeline"
)

func logTo(path string) setting {
	return func(c *config.Config) { c.Host.Devices, c.Pool.Log = 1, path }
}

// The job runs for a while on little memory, then regrids and runs out.
func TestTheLogOfAJobThatDiesOfOutOfMemoryIsWhole(t *testing.T) {
	const steps, variable = 2000, "DEVMGR_TEST_LOG"
	for name, die := range map[string]func(){
		"exit":  func() { os.Exit(3) },
		"panic": func() { go panic("out of memory") },
		"kill": func() {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := replay.Simulate(config.Default(), config.Bytes(gib))
			if isChild() {
				l := newLab(t, testrig.Config(t, testrig.Host), logTo(os.Getenv(variable)), poolMax(gib))
				for range steps {
					l.ok(allocate[byte](l, l.q, 8*mib).Free())
				}
				for errorOf(devmgr.Alloc[byte](l.q, 300*mib)) == nil {
					continue
				}
				die()
				select {}
			}
			path := filepath.Join(t.TempDir(), "run.csv")
			require.Error(t, childCommand(t, variable+"="+path).Run())
			log, err := trace.ReadFile(path)
			require.NoError(t, err)
			assert.Len(t, log.Events, 2*steps+3)
			assert.False(t, log.Truncated)

			replayed, err := replay.Run(t.Context(), cfg, log, 1, func(string) {})
			require.NoError(t, err)
			assert.False(t, replayed.Fits)
			tuning, err := replay.Tune(t.Context(), cfg, []replay.Log{{Trace: log}}, func(string) {})
			require.NoError(t, err)
			assert.Equal(t, config.Bytes(1200*mib), tuning.Pool.Max)
		})
	}
}

func TestEveryRequestThatGetsNoDeviceMemoryIsLogged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.csv")
	labsOn(t, hostTarget, func(l *lab) {
		_ = l.outOfMemory(errorOf(devmgr.Alloc[float64](l.q, 16*mib)))
		_ = l.outOfMemory(errorOf(devmgr.AllocNative(l.q, 65*mib)))
		_ = l.outOfMemory(errorOf(devmgr.Alloc[byte](l.q, 1<<50)))
		l.ok(l.d.Seal())
		refusal(l, errorOf(devmgr.Alloc[byte](l.q, 5)), devmgr.ErrSealed)
		refusal(l, errorOf(devmgr.AllocPinned[byte](l.q, 6)), devmgr.ErrSealed)
		refusal(l, errorOf(devmgr.Alloc[byte](l.q, -7)), devmgr.ErrInvalid)

		log, err := trace.ReadFile(path)
		l.ok(err)
		var sizes []int64
		for _, f := range log.Failures {
			sizes = append(sizes, f.Size)
		}
		assert.Equal(l, []int64{128 * mib, 65 * mib, 1 << 50, 5}, sizes)
	}, logTo(path), poolMax(64*mib))
}

func TestATimelineHoldsFinishedWorkWithoutClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.json")
	labsOn(t, hostTarget, func(l *lab) {
		b := allocate[byte](l, l.q, kib)
		l.ok(errors.Join(devmgr.Fill(l.q, b, 1), devmgr.Fill(l.q, b, 2)))
		l.sync(l.q)
		assert.Eventually(l, func() bool {
			recording, err := timeline.ReadFile(path)
			return err == nil && recording.Truncated && len(spansOf(recording, timeline.KindFill)) == 2
		}, time.Minute, time.Millisecond)
	}, func(c *config.Config) { c.Timeline.File = path })
}
