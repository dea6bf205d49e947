//go:build cgo && linux

package opencl

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
	l := lender{r, double, r.zeroes(16 * r.info.Alignment)}
	l.bePatient(true)
	return l
}

// bePatient has new handouts wait for as long as commands take to be sent, or not at all, so that no test rests on a
// clock.
func (l lender) bePatient(patient bool) {
	own := leastPatience
	l.Cleanup(func() { leastPatience = own })
	if leastPatience = 0; patient {
		leastPatience = time.Hour
	}
}

// shut holds a queue back until open is called.
func (l lender) shut(q backend.Queue) (open func()) {
	behind := l.event()
	l.ok(q.Gate())
	l.ok(q.Record(behind))
	l.bePatient(false)
	open = func() {
		l.ok(q.OpenGate())
		l.bePatient(true)
	}
	if l.info.Platform != nvidiaPlatform && eventOf(behind).isSent() {
		open()
		l.Skip("this driver cannot stand in for NVIDIA's: it calls a command sent that waits for a user event")
	}
	return open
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
	assert.Equal(t, 3, l.madeAndReleased()[0]-l.madeAndReleased()[1], "the long-lived, the one beneath it and the last")
}

func TestAHandoutStaysWhileItsWorkIsHeldBackAndStopsNobody(t *testing.T) {
	l := newLender(t)
	open := l.shut(l.queue)
	for size := range int64(10) {
		l.use(2, 10-size, byte(size))
	}
	assert.Equal(t, []int{10, 0}, l.madeAndReleased())
	open()
	l.use(1, 2, 10)
	assert.Equal(t, []int{11, 10}, l.madeAndReleased())
	l.expect(0, 10, 10, 8, 7, 6, 5, 4, 3, 2, 1, 0)
}

func TestOnlyHandoutsThatAHeldBackCommandOnTheSlabMayReferToStay(t *testing.T) {
	l := newLender(t)
	l.use(0, 4, 1)
	other, err := l.NewQueue(0)
	l.ok(err)
	l.later(other.Close)
	l.ok(l.queue.Finish())
	open := l.shut(other)
	l.ok(other.Fill(windowOf(l.slab, 5*l.info.Alignment, l.info.Alignment), l.info.Alignment, []byte{9}))
	_, release := l.lend(1, 3)
	release()
	for size := range int64(3) {
		_, release = l.lend(2, 1+size)
		release()
	}
	assert.Equal(t, []int{5, 3}, l.madeAndReleased(), "the first stays, and the later ones go")
	open()
	l.ok(other.Finish())
	l.use(3, 1, 2)
	assert.Equal(t, []int{6, 5}, l.madeAndReleased())
	l.expect(1, 1, 1, 2, 0, 9, 0)
}

func TestAHandoutStaysOverAnotherBuffersThatIsHeld(t *testing.T) {
	l := newLender(t)
	open := l.shut(l.queue)
	l.use(0, 2, 1)
	l.use(1, 4, 2)
	open()
	_, release := l.lend(0, 2)
	l.use(4, 2, 3)
	assert.Equal(t, []int{3, 0}, l.madeAndReleased(), "its holder may be enqueueing on those bytes")
	release()
	l.use(3, 2, 4)
	assert.Equal(t, []int{4, 2}, l.madeAndReleased())
	l.expect(1, 2, 2, 4, 4, 3, 0)
}

// Without the lock between them, NVIDIA's driver crashes in a command.
func TestHandoutsComeAndGoBesideCommandsOnTheirSlab(t *testing.T) {
	r, rounds := open(t, slabDevice(t)), int64(300)
	if r.info.GPU {
		rounds = 20_000
	}
	slab, unit := r.zeroes(64*r.info.Alignment), r.info.Alignment
	r.ok(r.queue.Finish())
	var over atomic.Bool
	var group sync.WaitGroup
	defer group.Wait()
	defer over.Store(true)
	for i := range int64(4) {
		q, err := r.NewQueue(0)
		r.ok(err)
		r.later(q.Close)
		group.Go(func() {
			place, got := windowOf(slab, (60+i)*unit, 1), []byte{0}
			for value := byte(0); !over.Load() && assert.Equal(t, value, got[0]); {
				for range 7 {
					value++
					assert.NoError(t, q.Fill(place, 1, []byte{value}))
				}
				assert.NoError(t, q.Read(got, place))
			}
		})
	}
	for i := range rounds {
		_, release, err := r.Expose(windowOf(slab, i%7*unit, (8+i%41)*unit))
		r.ok(err)
		release()
	}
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
				r.queue.NoteWork()
				release()
			}
		})
	}
}
