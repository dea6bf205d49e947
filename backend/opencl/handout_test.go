//go:build cgo && linux

package opencl

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
)

// lender hands out parts of one slab, counted in units of the alignment, on a device that names slabs.
type lender struct {
	*rig
	*double
	slab backend.Ref
}

func newLender(t *testing.T) lender {
	double, r := interpose(t), open(t, slabDevice(t))
	if r.info.Platform != nvidiaPlatform {
		double.replace("nvidia", "clGetMemObjectInfo")
	}
	return lender{r, double, r.zeroes(16 * r.info.Alignment)}
}

func (l lender) lend(base, size int64) (uintptr, func()) {
	handle, release, err := l.Expose(windowOf(l.slab, base*l.info.Alignment, size*l.info.Alignment))
	l.ok(err)
	return handle, release
}

func (l lender) fill(handle uintptr, size int64, value byte) {
	l.ok(cltest.Fill(l.native(), handle, int(size*l.info.Alignment/4), 0x01010101*uint32(value)))
}

func (l lender) use(base, size int64, value byte) {
	handle, release := l.lend(base, size)
	l.fill(handle, size, value)
	release()
}

func (l lender) madeAndReleased() []int {
	return []int{l.calls("clCreateSubBuffer"), l.calls("clReleaseMemObject")}
}

// expect takes the byte that each unit is filled with.
func (l lender) expect(units ...byte) {
	var want []byte
	for _, value := range units {
		want = append(want, bytes.Repeat([]byte{value}, int(l.info.Alignment))...)
	}
	assert.True(l, bytes.Equal(want, l.read(l.slab, len(want))), "want %v", units)
}

func TestHandoutsThatOverlapGoNewestFirst(t *testing.T) {
	l := newLender(t)
	outer, releaseOuter := l.lend(2, 4)
	inner, releaseInner := l.lend(3, 1)
	l.fill(inner, 1, 2)
	l.fill(outer, 4, 1)
	releaseOuter()
	l.use(5, 1, 3)
	assert.Equal(t, []int{3, 0}, l.madeAndReleased(), "the older stays while the newer is held")
	releaseInner()
	l.use(1, 2, 4)
	assert.Equal(t, []int{4, 3}, l.madeAndReleased())
	l.expect(0, 4, 4, 1, 1, 3, 0)
}

func TestALoopGetsTheSameHandoutsAndChurnLeavesNoPile(t *testing.T) {
	l := newLender(t)
	for range 3 {
		l.use(0, 2, 1)
		l.use(2, 2, 2)
	}
	assert.Equal(t, []int{2, 0}, l.madeAndReleased())

	_, releaseWhole := l.lend(6, 10)
	l.use(15, 1, 3)
	releaseWhole()
	_, releaseLongLived := l.lend(15, 1)
	defer releaseLongLived()
	for size := range int64(14) {
		l.use(1, size+1, 4)
	}
	assert.Equal(t, 2, l.madeAndReleased()[0]-l.madeAndReleased()[1])
}

func TestAHandoutWaitsForAnEarlierOneBehindAGate(t *testing.T) {
	l := newLender(t)
	l.ok(l.queue.Gate())
	l.use(2, 4, 1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.use(3, 1, 2)
	}()
	_, release := l.lend(8, 1) // other bytes do not wait
	release()
	l.ok(l.queue.OpenGate())
	<-done
	l.expect(0, 0, 1, 2, 1, 1, 0)
}

func TestAHandoutThatALibraryRetainsKeepsNobodyWaiting(t *testing.T) {
	l := newLender(t)
	handle, release := l.lend(2, 4)
	l.fill(handle, 4, 1)
	l.ok(l.queue.Finish())
	_, letGo, err := l.Import(handle, 4) // which retains it
	l.ok(err)
	release()
	l.use(3, 1, 2)
	l.expect(0, 0, 1, 2, 1, 1, 0)
	letGo()
}

func BenchmarkHandingOut(b *testing.B) {
	r := open(b, chosen(b))
	slab, queue := r.zeroes(4*r.info.Alignment), r.native()
	for name, sizes := range map[string]int64{"the same bounds": 1, "new bounds": 3} {
		b.Run(name, func(b *testing.B) {
			for i := int64(0); b.Loop(); i++ {
				handle, release, err := r.Expose(windowOf(slab, 0, (1+i%sizes)*r.info.Alignment))
				r.ok(err)
				r.ok(cltest.Fill(queue, handle, 1, 0))
				release()
			}
		})
	}
}
