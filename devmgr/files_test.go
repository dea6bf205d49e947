package devmgr_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/timeline"
)

func TestManagersThatAreGivenOneFileEachGetTheirOwn(t *testing.T) {
	dir := t.TempDir()
	files := func(c *config.Config) {
		c.Host.Devices, c.Timeline.File, c.Pool.Log = 1, filepath.Join(dir, "run.json"), filepath.Join(dir, "run.csv")
	}
	cfg := testrig.Config(t, testrig.Host)
	labs := []*lab{newLab(t, cfg, files), newLab(t, cfg, files)}
	for i, l := range labs {
		for range 1 + i {
			b := allocate[byte](l, l.q, 1)
			l.ok(devmgr.Fill(l.q, b, 1), b.Free())
		}
	}
	for i, name := range []string{"run", "run.2"} {
		labs[i].ok(labs[i].m.Close())
		_, err := timeline.ReadFile(filepath.Join(dir, name+".json"))
		require.NoError(t, err)
		log, err := os.ReadFile(filepath.Join(dir, name+".csv"))
		require.NoError(t, err)
		assert.Equal(t, 1+2*(1+i), strings.Count(string(log), "\n"), "a heading, and two lines for each buffer")
	}
	assert.Empty(t, labs[0].warnings.String())
	assert.Contains(t, labs[1].warnings.String(), "run.2.json instead")

	// A file that nobody is writing to is replaced.
	newLab(t, cfg, files)
	all, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, all, 4)
}

// warningsTo is a log handler that sends each message to a channel.
type warningsTo struct {
	slog.Handler
	messages chan string
}

func (warningsTo) Enabled(context.Context, slog.Level) bool { return true }

func (w warningsTo) Handle(_ context.Context, r slog.Record) error {
	w.messages <- r.Message
	return nil
}

func TestAFailedWriteIsLoggedWhenItHappens(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("the system has no device that is always full:", err)
	}
	cfg, log := testrig.Config(t, testrig.Host), warningsTo{slog.DiscardHandler, make(chan string, 8)}
	cfg.Host.Devices, cfg.Pool.Log = 1, "/dev/full"
	m, err := devmgr.Open(cfg, devmgr.WithLogger(slog.New(log)))
	require.NoError(t, err)
	assert.Regexp(t, "pool log /dev/full is incomplete.*no space", <-log.messages)
	assert.ErrorContains(t, m.Close(), "no space")
}
