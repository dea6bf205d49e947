package devmgr_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestSpansLostWithAFailedQueueAreNotBlamedOnTheRecordersRoom(t *testing.T) {
	l := newLab(t, testrig.Config(t, testrig.Host))
	x := allocate[byte](l, l.q, 1)
	recording := l.recorded(func() {
		release := l.block(l.q)
		l.ok(l.q.Launch(l.goKernel(func(devmgr.Part) { panic("planted") }), devmgr.Range(1)), devmgr.Fill(l.q, x, 1))
		release()
		refusal(t, l.q.Sync(background), devmgr.ErrQueueFailed, "planted")
	})
	assert.Positive(t, recording.Failed)
	assert.Equal(t, recording.Dropped, recording.Failed)
	assert.NotContains(t, l.warnings.String(), "timeline.spans")
	assert.ErrorIs(t, l.m.Close(), devmgr.ErrQueueFailed)
}
