package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQueuesWithoutCommasStayOneQueueAndAreWarnedOf(t *testing.T) {
	for _, names := range []string{"compute copy", "compute;copy"} {
		cfg := mustParse(t, "queues: "+names)
		assert.Equal(t, []string{names}, cfg.Queues)
		require.Len(t, cfg.Warnings(), 1)
		assert.Contains(t, cfg.Warnings()[0], "commas between the names: compute, copy")
	}
	for _, names := range []string{"compute", "compute, copy", "[halo left, halo right]", "[]"} {
		assert.Empty(t, mustParse(t, "queues: "+names).Warnings(), names)
	}
}
