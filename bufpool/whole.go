package bufpool

import (
	"errors"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// wholeClassesLog gives 4 classes for each doubling. A slab serves only its own class, so finer ones would leave more
// slabs idle than they saved in rounding.
const wholeClassesLog = 2

// wholeClasses is the size classes whose buffers get a slab each. It is read under no lock.
type wholeClasses struct {
	any atomic.Bool // spares other pools the look
	set [binCount>>(subBinsLog-wholeClassesLog)/64 + 1]atomic.Uint64
}

// KeepWhole has later buffers of about this size each fill a slab of their own, for a caller that cannot use part of
// one. The size of such a buffer's Place is the slab's, which may be a quarter more than was asked for. Only when the
// pool could not serve it otherwise does it share a slab. KeepWhole takes no lock, and cannot be undone.
func (p *Pool) KeepWhole(size int64) {
	if size <= 0 || size > p.options.Limit {
		return
	}
	if word, bit := p.wholeBit(p.blockSize(size)); word.Load()&bit == 0 {
		p.whole.any.Store(true)
		word.Or(bit)
	}
}

func (p *Pool) isKeptWhole(size int64) bool {
	word, bit := p.wholeBit(size)
	return word.Load()&bit != 0
}

func (p *Pool) wholeBit(size int64) (*atomic.Uint64, uint64) {
	class := binOf(p.largestOfClass(size)) >> (subBinsLog - wholeClassesLog)
	return &p.whole.set[class>>6], 1 << (class & 63)
}

func (p *Pool) largestOfClass(size int64) int64 {
	return roundUpToClass(size, p.options.Alignment, wholeClassesLog)
}

// wholeSlabSize is the request's own, so that a program whose sizes are fixed wastes nothing. Once a slab of the class
// has been outgrown, and while the pool has room to spare, it is one that serves all the class.
func (p *Pool) wholeSlabSize(size int64) int64 {
	p.lock()
	defer p.mu.Unlock()
	if p.reserved > p.options.Limit/2 {
		return size
	}
	largest := p.largestOfClass(size)
	for b := range p.heap.whole.rising(max(size-size/4, minAlignment)) {
		if b.bin > binOf(size) {
			break
		}
		if b.size < size && p.largestOfClass(b.size) == largest {
			return largest
		}
	}
	return size
}

func (f *Front) allocWhole(user *progress.Clock, asked int64) (Handle, error) {
	p := f.pool
	size := p.blockSize(asked)
	p.lock()
	b := p.take(&p.heap.whole, f, user, size)
	p.mu.Unlock()
	if b != nil {
		return f.deliver(b, asked)
	}
	h, err := f.allocMissed(&request{front: f, user: user, asked: asked, size: size, whole: true})
	if errors.Is(err, ErrOutOfMemory) || errors.Is(err, ErrSealed) {
		return f.allocMissed(&request{front: f, user: user, asked: asked, size: size})
	}
	return h, err
}
