package record

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFailedWriteIsReportedWhenItHappens(t *testing.T) {
	var s Switch
	warnings := make(chan string, 1)
	warn := func(text string) {
		select {
		case warnings <- text:
		default:
		}
	}
	require.NoError(t, s.Start(Options{Path: filepath.Join(t.TempDir(), "run.json"), MaxSpans: 1, Warn: warn}))
	require.NoError(t, s.Current().file.Close())
	s.Current().AddRegion("solve", 0)
	assert.Regexp(t, `run\.json is incomplete from here on`, <-warnings)
	_, err := s.Stop()
	assert.ErrorIs(t, err, os.ErrClosed)
}
