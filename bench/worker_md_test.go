package main

import (
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShareCountsOnlyTheTimeInsideItsPackage(t *testing.T) {
	waitInsideSort := func() error {
		sort.Search(1, func(int) bool { time.Sleep(300 * time.Millisecond); return true })
		return nil
	}
	inside, err := shareIn("sort", waitInsideSort)
	require.NoError(t, err)
	assert.Positive(t, inside)
	outside, err := shareIn("strings", waitInsideSort)
	require.NoError(t, err)
	assert.Zero(t, outside)
}
