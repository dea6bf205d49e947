//go:build cgo && linux

package devmgr_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/cudaraw"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// The tests in this file have another library use CUDA in the same process.

func TestNothingSpoilsACaptureOfAStreamThatIsNotOurs(t *testing.T) {
	check := func(l *lab) {
		other := newLab(l.T, l.cfg) // it stands for the library, and lends it a stream
		l.ok(other.q.Do(func(n devmgr.Native) error {
			assert.Zero(l, cudaraw.BeginCapture(n.Queue))
			defer func() { assert.Zero(l, cudaraw.EndCapture(n.Queue)) }()
			first := allocate[uint32](l, l.q, 16*mib)
			l.ok(devmgr.Fill(l.q, first, 1), first.Free())
			second := allocate[uint32](l, l.side, 16*mib).Slice(0, 2) // a miss, which polls the first queue
			graph, err := l.side.Capture(func(q *devmgr.Queue) error { return devmgr.Fill(q, second, 2) })
			l.ok(err, l.side.Replay(graph))
			l.add(l.side, second, second, 1)
			assert.Equal(l, []uint32{3, 3}, contents(l, l.side, second))
			l.d.Stats()
			return errors.Join(graph.Close(), l.d.Trim())
		}))
		l.sync(l.q, l.side)
	}
	labsOn(t, []string{testrig.CUDA}, check)
	labOnDouble(t, "double", cudadouble.Options{Devices: 1}, check)
}

func TestACapturesRefusalDoesNotStickToAQueue(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 1}, func(l *lab) {
		for _, code := range []int{900, 906, 907} {
			for _, function := range []string{"cuEventQuery", "cuEventSynchronize", "cuStreamSynchronize"} {
				l.run(fmt.Sprint(code, " from ", function), func(l *lab) {
					b := holding(l, l.q, []uint32{1})
					cudadouble.Fail(function, 0, code)
					for _, call := range []func() error{
						func() error { return l.q.Sync(l.Context()) },
						func() error { return devmgr.Download(l.q, make([]uint32, 1), b) },
					} {
						l.ok(devmgr.Fill(l.q, b, 2))
						if err := call(); err != nil {
							assert.ErrorContains(l, err, "another library is capturing")
						}
					}
					cudadouble.Fail("", 0, 0)
					l.add(l.q, b, b, 1)
					assert.Equal(l, []uint32{3}, contents(l, l.q, b))
				})
			}
		}
	})
}

func TestThePoolTakesSlabsWhereTheDriverClaimsPagesAndRefusesThem(t *testing.T) {
	labOnDouble(t, "double", cudadouble.Options{Devices: 1, PagesRefused: true}, func(l *lab) {
		assert.Zero(l, l.d.Info().PageSize)
		assert.Equal(l, []uint32{1}, contents(l, l.q, holding(l, l.q, []uint32{1})))
		assert.ErrorContains(l, openError(l.T, "backend: cuda\npool: {growth: pages}"), "pool.growth is pages")
	})
}
