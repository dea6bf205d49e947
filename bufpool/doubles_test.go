package bufpool

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/progress"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// sourceDouble is a test double for a driver's memory. It keeps books and no bytes.
type sourceDouble struct {
	t           require.TestingT
	page        int64
	capacity    int64 // 0 for no end
	noAddresses bool
	freeing     *gate // if set, a region's Free waits there
	// releasing is told of bytes that are about to lose their memory.
	releasing func(r *regionDouble, bytes span)

	mu           sync.Mutex
	used, calls  int64
	chunksMade   int64
	regionsAlive int
}

type regionDouble struct {
	source *sourceDouble
	size   int64
	chunks map[int64]*chunkDouble // by the offset of each mapping; nil for a slab
	pages  map[int64]bool
	freed  bool
}

type chunkDouble struct{ size, mappings int64 }

func (s *sourceDouble) charge(bytes int64) error {
	s.calls++
	if s.capacity != 0 && s.used+bytes > s.capacity {
		return fmt.Errorf("the double is full: %w", ErrOutOfMemory)
	}
	s.used += bytes
	return nil
}

func (s *sourceDouble) Alloc(size int64) (Region, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.charge(size); err != nil {
		return nil, err
	}
	s.regionsAlive++
	return &regionDouble{source: s, size: size}, nil
}

func (s *sourceDouble) Reserve(size int64) (Region, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls++; s.noAddresses {
		return nil, fmt.Errorf("the double has no addresses: %w", ErrOutOfMemory)
	}
	s.regionsAlive++
	return &regionDouble{source: s, size: size, pages: map[int64]bool{}, chunks: map[int64]*chunkDouble{}}, nil
}

func (r *regionDouble) Map(offset, size int64) error {
	r.source.mu.Lock()
	defer r.source.mu.Unlock()
	if err := r.source.charge(size); err != nil {
		return err
	}
	r.source.chunksMade++
	r.chunks[offset] = &chunkDouble{size, 1}
	r.flip(offset, size, true)
	return nil
}

func (r *regionDouble) Alias(offset int64, from Region, fromOffset, size int64) error {
	r.source.mu.Lock()
	defer r.source.mu.Unlock()
	c := from.(*regionDouble).chunks[fromOffset]
	require.True(r.source.t, c != nil && c.size == size, "no such chunk")
	r.source.calls++
	r.chunks[offset] = c
	c.mappings++
	r.flip(offset, size, true)
	return nil
}

func (r *regionDouble) Unmap(offset, size int64) error {
	r.source.mu.Lock()
	defer r.source.mu.Unlock()
	c, refund := r.chunks[offset], int64(0)
	require.True(r.source.t, c != nil && c.size == size, "not one whole mapping")
	delete(r.chunks, offset)
	if c.mappings--; c.mappings == 0 {
		refund = size
	}
	r.release(span{offset, offset + size}, refund)
	r.flip(offset, size, false)
	return nil
}

func (r *regionDouble) flip(offset, size int64, mapped bool) {
	s := r.source
	require.True(s.t, size > 0 && offset%s.page == 0 && size%s.page == 0 && offset+size <= r.size, "not whole pages")
	for at := offset; at < offset+size; at += s.page {
		if r.pages[at] == mapped {
			require.Fail(s.t, "a page is mapped or unmapped twice")
		}
		if r.pages[at] = true; !mapped {
			delete(r.pages, at)
		}
	}
}

func (r *regionDouble) Free() error {
	s := r.source
	if s.freeing != nil {
		s.freeing.pass()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	require.False(s.t, r.freed, "freed twice")
	require.Empty(s.t, r.pages, "freed with pages mapped")
	bytes := r.size
	if r.pages != nil {
		bytes = 0
	}
	r.release(span{0, r.size}, bytes)
	r.freed = true
	s.regionsAlive--
	return nil
}

func (r *regionDouble) release(bytes span, refund int64) {
	r.source.calls++
	r.source.used -= refund
	if r.source.releasing != nil {
		r.source.releasing(r, bytes)
	}
}

func (r *regionDouble) backs(bytes span) bool {
	r.source.mu.Lock()
	defer r.source.mu.Unlock()
	for at := bytes.lo; r.pages != nil && at < bytes.hi; at = roundDown(at, r.source.page) + r.source.page {
		if !r.pages[roundDown(at, r.source.page)] {
			return false
		}
	}
	return !r.freed && bytes.hi <= r.size
}

// queueDouble is a test double for a queue, which runs only when told to or waited for.
type queueDouble struct {
	*Front
	clock          *progress.Clock
	submitted, ran atomic.Uint64
	polls, awaits  atomic.Int64
	gate           *gate // if set, Await waits there
}

func newQueueDouble(p *Pool) *queueDouble {
	q := &queueDouble{}
	q.clock = progress.NewClock(q)
	q.Front = p.NewFront(q.clock)
	return q
}

func (q *queueDouble) Poll() {
	q.polls.Add(1)
	q.clock.Advance(q.ran.Load())
}

func (q *queueDouble) Await(seq uint64) error {
	q.awaits.Add(1)
	if q.gate != nil {
		q.gate.pass()
	}
	q.ran.Store(max(q.ran.Load(), seq))
	q.clock.Advance(seq)
	return nil
}

func (q *queueDouble) submit() progress.Mark {
	return progress.Mark{Clock: q.clock, Seq: q.submitted.Add(1)}
}

func stamp(h Handle, at progress.Mark) ([]progress.Mark, error) {
	held, err := h.Lock()
	if err != nil {
		return nil, err
	}
	defer held.Unlock()
	_, waits := held.Stamp(at, nil)
	return waits, nil
}

// use submits work on a buffer, and returns what the pool says that it must wait for.
func (q *queueDouble) use(t require.TestingT, h Handle) []progress.Mark {
	waits, err := stamp(h, q.submit())
	require.NoError(t, err)
	return waits
}

func (q *queueDouble) alloc(t require.TestingT, size int64) Handle {
	h, err := q.Alloc(size)
	require.NoError(t, err)
	return h
}

// goPrivate does to the front what contention would.
func (q *queueDouble) goPrivate() {
	q.pool.lock()
	defer q.pool.unlock()
	for range collisionLimit {
		q.collide()
	}
}

// memoryOf names the memory behind each page that some bytes touch, so that two mappings of it can be told to be one.
func (r *regionDouble) memoryOf(bytes span) (pages []pageDouble) {
	for at, c := range r.chunks {
		for page := int64(0); page < c.size; page += r.source.page {
			if bytes.overlaps(span{at + page, at + page + r.source.page}) {
				pages = append(pages, pageDouble{c, page, pagePlace{r, at + page}})
			}
		}
	}
	return pages
}

type pageDouble struct {
	chunk  *chunkDouble
	offset int64
	place  pagePlace
}

type pagePlace struct {
	region *regionDouble
	offset int64
}

func newPool(t require.TestingT, o Options) (*Pool, *sourceDouble) {
	source := &sourceDouble{t: t, page: o.PageSize}
	o.AliasesChunks = true
	p, err := New(source, o)
	require.NoError(t, err)
	return p, source
}
