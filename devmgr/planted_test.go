package devmgr_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/timeline"
)

// planted is how long a planted fault lasts in each step. It dwarfs everything else, even on a crowded machine.
const planted = 150 * time.Millisecond

// lossOf records three steps, which are too few for any to be left out.
func (l *lab) lossOf(step func()) *timeline.Loss {
	return timeline.Analyze(l.recorded(func() {
		for range 3 {
			l.m.Step("step")
			step()
			l.sync(l.q, l.far)
		}
	})).Breakdown.LargestLoss
}

func TestARecordingShowsThePlantedFault(t *testing.T) {
	l := newLab(t, configured(t, "backend: host"))
	slow := l.goKernel(func(devmgr.Part) { time.Sleep(planted) })
	near, far := allocate[byte](l, l.q, 1), allocate[byte](l, l.far, 1)

	loss := l.lossOf(func() {
		l.ok(l.q.Launch(slow, devmgr.Range(1)), devmgr.Fill(l.far, far, 1), l.far.After(l.q))
	})
	assert.Equal(t, timeline.ReasonSlowDevice, loss.Reason)
	assert.Equal(t, 0, loss.Slowest.Device)

	loss = l.lossOf(func() {
		output := l.m.Region("output")
		time.Sleep(planted)
		output.End()
		l.ok(devmgr.Fill(l.q, near, 1))
	})
	assert.Equal(t, []string{string(timeline.ReasonHostBusy), "output"}, []string{string(loss.Reason), loss.Region})
}
