package devmgr_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// The CPU makes a copy between pinned buffers while a gate holds its queue. If every link of a chain polled for its
// turn, the polls would grow with the square of the queues.
func TestAChainOfCopiesOverManyQueuesPollsLittle(t *testing.T) {
	const queues, copies = 300, 1000
	var polls atomic.Int64
	l := newLabWith(t, testrig.Config(t, testrig.Host), func(call devmgr.DriverCall) error {
		if call.Name == "Poll" {
			polls.Add(1)
		}
		return nil
	})
	ring := []*devmgr.Queue{l.q}
	for len(ring) < queues {
		ring = append(ring, l.newQueue(""))
	}
	pinned := []devmgr.Buffer[uint32]{allocatePinned[uint32](l, l.q, 1), allocatePinned[uint32](l, l.q, 1)}
	release := l.block(l.q)
	l.ok(devmgr.Fill(l.q, pinned[0], 7))
	for i := range copies {
		l.ok(devmgr.Copy(ring[i%queues], pinned[(i+1)%2], pinned[i%2]))
	}
	before := polls.Load()
	release()
	assert.Equal(t, []uint32{7}, hostSlice(l, pinned[0]))
	assert.Less(t, polls.Load()-before, int64(20*copies))
}
