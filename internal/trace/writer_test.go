package trace

import (
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheWriterStillWritesTheFirstReleasesFormat(t *testing.T) {
	var log strings.Builder
	w := NewWriter(&log)
	require.NoError(t, errors.Join(w.Header(),
		w.Alloc(7, 1<<20, 0), w.Alloc(9, 4096, 3), w.Free(7, 1<<20, 0), w.Alloc(7, 5<<30, 3), w.Alloc(12, 0, 0),
		w.Free(9, 4096, 0), w.Free(12, 0, 0)))
	assert.Equal(t, sampleEvents, log.String())
}

func TestWritingRowsMakesNoGoAllocation(t *testing.T) {
	w := NewWriter(io.Discard)
	var err error
	assert.Zero(t, testing.AllocsPerRun(5, func() {
		err = errors.Join(w.Alloc(math.MaxUint64, math.MinInt64, math.MinInt), w.Refused(math.MaxInt64))
	}))
	assert.NoError(t, err)
}
