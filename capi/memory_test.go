//go:build cgo && linux

package main

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// The race detector cannot watch a shared library, so this calls the Go half directly.
func TestCachesOpenAndCloseAmongAllocations(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	d, err := newDevice(testrig.Open(t, cfg).Devices()[0], cfg)
	require.NoError(t, err)
	defer d.retire()
	d.all = []*device{d}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for i := range 2 * burst {
				null := queueName{thread: 1, hasCache: i%2 == 0}
				memory, err := d.alloc(1+i, null, i%7 == 0)
				if i%3 == 0 {
					assert.NoError(t, d.usedOn(memory, null))
				}
				assert.NoError(t, err)
				assert.NoError(t, d.free(memory, null))
				if i%500 == 0 {
					d.closeCaches()
					d.mu.Lock()
					d.caches.since = time.Now().Add(time.Hour) // so that they open again however slow this is
					d.mu.Unlock()
				}
			}
		})
	}
	group.Wait()
	assert.Empty(t, d.allocations)
}
