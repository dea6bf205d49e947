package devmgr_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
)

func TestAVariablesUsesKeepTheirOrderWithLaunchesOnOtherQueues(t *testing.T) {
	withNVRTC(t, func(l *lab, runs bool) {
		add := l.kernelFrom(l.d, withVariables, "add<1>")
		launch := func(q *devmgr.Queue) { l.ok(q.Launch(add, devmgr.Range(1))) }
		seen, third := holding(l, l.side, []uint32{7}), l.newQueue("third")
		l.ok(devmgr.Copy(l.side, allocate[uint32](l, l.side, 1), seen), devmgr.Fill(l.side, seen, 0))
		launch(l.q)
		l.sync(l.q, l.side)

		release := l.block(l.q)
		launch(l.q)
		launch(third)
		l.sync(third) // launches do not wait for each other

		// The program finds its variables only after it has launched.
		table := variableOf[uint32](l, l.d, withVariables, "table")
		sum := variableOf[uint32](l, l.d, withVariables, "tally::sum")
		l.ok(devmgr.Copy(l.side, seen, sum))
		read := l.record(l.side)
		l.ok(devmgr.Fill(l.side, table, 5))
		launch(third)
		launched := l.record(third)
		assert.False(l, l.done(read), "the copy follows the launch")
		assert.False(l, l.done(launched), "the launch follows the fill")
		if release(); runs {
			assert.Equal(l, []uint32{5}, contents(l, l.q, sum))
		}
	})
}
