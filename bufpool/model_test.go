package bufpool

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// model keeps, in plain lists, what the pool must keep track of.
type model struct {
	pool    *Pool
	source  *sourceDouble
	queues  []*queueDouble
	buffers []*modelBuffer
	// uses is every use so far, of buffers live or not.
	uses []modelUse
	// after is, for a pair of queues, how far the first has been told to wait for the second.
	after       map[[2]*progress.Clock]uint64
	live, peak  int64
	everPrivate bool
}

type modelBuffer struct {
	handle  Handle
	place   Place
	size    int64
	freed   bool
	resized bool
	lineage *modelBuffer // the buffer as it was allocated, before any Resize
	hold    *Hold
	memory  []pageDouble
}

type modelUse struct {
	buffer *modelBuffer
	mark   progress.Mark
}

func (b *modelBuffer) touches(r Region, bytes span) bool {
	return b.place.Region == r && b.place.Offset < bytes.hi && bytes.lo < b.place.Offset+b.place.Size
}

func (b *modelBuffer) bytes() span { return span{b.place.Offset, b.place.Offset + b.place.Size} }

// aliases reports whether two buffers got the same memory at different addresses.
func (b *modelBuffer) aliases(other *modelBuffer) bool {
	seen := map[*chunkDouble]pagePlace{}
	for _, p := range b.memory {
		seen[p.chunk] = pagePlace{p.place.region, p.place.offset - p.offset}
	}
	return slices.ContainsFunc(other.memory, func(p pageDouble) bool {
		home, shared := seen[p.chunk]
		return shared && home != pagePlace{p.place.region, p.place.offset - p.offset}
	})
}

func (m *model) queue(t *rapid.T) *queueDouble {
	return m.queues[rapid.IntRange(0, len(m.queues)-1).Draw(t, "queue")]
}

func (m *model) buffer(t *rapid.T) *modelBuffer {
	if len(m.buffers) == 0 {
		t.Skip("no buffer")
	}
	return m.buffers[rapid.IntRange(0, len(m.buffers)-1).Draw(t, "buffer")]
}

func (m *model) awaits() (total int64) {
	for _, q := range m.queues {
		total += q.awaits.Load()
	}
	return total
}

func (m *model) alloc(t *rapid.T) {
	o := m.pool.options
	size := rapid.Int64Range(1, 1<<rapid.IntRange(4, 25).Draw(t, "scale")).Draw(t, "size")
	before := m.source.used
	q, kind := m.queue(t), rapid.IntRange(0, 7).Draw(t, "kind")
	alloc, awaits := q.Alloc, m.awaits()
	if kind == 6 && o.PageSize == 0 {
		alloc = q.AllocWhole
	} else if kind == 7 {
		alloc = func(size int64) (Handle, error) { return q.AllocReady(q.clock, size) }
	}
	h, err := alloc(size)
	if kind == 7 {
		require.Equal(t, awaits, m.awaits(), "AllocReady has waited")
		require.True(t, err != nil || h.lease.block.readyFor(q.clock), "AllocReady has given busy memory")
	}
	if err != nil {
		require.ErrorIs(t, err, ErrOutOfMemory)
		require.Equal(t, before, m.source.used, "a refusal changed what the pool holds")
		if o.PageSize != 0 && m.source.capacity == 0 && !m.source.noAddresses && kind != 7 {
			// Only the parts of chunks beside buffers, and padding, may be lost.
			need := size + o.Alignment
			for _, b := range m.buffers {
				need += b.place.Size*3/2 + 2*max(o.PageSize, o.Limit/coarseShare)
			}
			require.Greater(t, need, o.Limit, "refused with room to spare")
		}
		return
	}
	m.admit(t, h, size, nil)
}

// admit checks a new buffer, which Resize has made of another unless that is nil.
func (m *model) admit(t *rapid.T, h Handle, size int64, resized *modelBuffer) *modelBuffer {
	place, err := h.Place()
	require.NoError(t, err)
	b := &modelBuffer{handle: h, place: place, size: size}
	b.lineage = b
	b.memory = place.Region.(*regionDouble).memoryOf(b.bytes())
	for _, use := range m.uses {
		// A chunk may move under work only along with its buffer, whose marks then stay on its bytes.
		require.False(t, resized == nil && use.mark.Pending() && b.aliases(use.buffer) && !use.buffer.resized,
			"a chunk is moved under work")
	}
	require.Zero(t, place.Offset%m.pool.options.Alignment)
	require.GreaterOrEqual(t, place.Size, size)
	for _, other := range m.buffers {
		require.False(t, other.touches(place.Region, b.bytes()), "two buffers overlap")
		require.False(t, b.aliases(other), "two buffers have one chunk at different addresses")
	}
	m.buffers = append(m.buffers, b)
	m.live += size
	m.peak = max(m.peak, m.live)
	return b
}

// resize takes the resized buffer for another, whose uses must follow those of the old one.
func (m *model) resize(t *rapid.T) {
	old, q := m.buffer(t), m.queue(t)
	size := max(1, old.size*rapid.Int64Range(1, 300).Draw(t, "per cent")/100)
	h, err := q.Resize(old.handle, size, func(Handle, Handle, int64, int64) error {
		if rapid.IntRange(0, 7).Draw(t, "copy") == 7 {
			return ErrClosed
		}
		return nil
	})
	if h.IsZero() {
		require.True(t, err == nil || errors.Is(err, ErrClosed) || errors.Is(err, ErrOutOfMemory) || old.freed, err)
		return
	}
	require.Nil(t, old.hold, "a held buffer has been resized")
	require.ErrorIs(t, old.handle.Check(), ErrFreed)
	m.buffers = slices.DeleteFunc(m.buffers, func(other *modelBuffer) bool { return other == old })
	m.live -= old.size
	b := m.admit(t, h, size, old)
	for _, use := range m.uses {
		if use.buffer == old && use.mark.Pending() {
			require.True(t, slices.ContainsFunc(h.lease.block.marks, func(own mark) bool {
				return own.Clock == use.mark.Clock && own.Seq >= use.mark.Seq
			}), "a use is forgotten")
		}
	}
	old.resized, b.lineage = true, old.lineage
}

func (m *model) use(t *rapid.T) {
	b, q := m.buffer(t), m.queue(t)
	mark := q.submit()
	var waits []progress.Mark
	var err error
	if b.hold != nil {
		held := b.hold.Lock()
		_, waits = held.Stamp(mark, nil)
		held.Unlock()
	} else {
		waits, err = stamp(b.handle, mark)
	}
	require.NoError(t, err)
	for _, wait := range waits {
		m.follow(q, wait)
	}
	for _, earlier := range m.uses {
		if earlier.buffer.lineage != b.lineage && earlier.buffer.touches(b.place.Region, b.bytes()) {
			ordered := earlier.mark.Clock == q.clock || earlier.mark.Clock.Done() >= earlier.mark.Seq ||
				m.after[[2]*progress.Clock{q.clock, earlier.mark.Clock}] >= earlier.mark.Seq
			require.True(t, ordered, "bytes are reused before their marks allow")
		}
	}
	m.uses = append(m.uses, modelUse{b, mark})
}

func (m *model) follow(q *queueDouble, mark progress.Mark) {
	pair := [2]*progress.Clock{q.clock, mark.Clock}
	m.after[pair] = max(m.after[pair], mark.Seq)
	q.clock.Follow(mark, q.submitted.Load()+1)
}

func (m *model) free(t *rapid.T, b *modelBuffer) {
	if !b.freed {
		require.NoError(t, b.handle.Free())
		b.freed = true
		m.live -= b.size
	} else if b.hold != nil {
		b.hold.Release()
		b.hold = nil
	}
	require.ErrorIs(t, b.handle.Free(), ErrFreed)
	if b.hold == nil {
		m.buffers = slices.DeleteFunc(m.buffers, func(other *modelBuffer) bool { return other == b })
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	free := func(t *rapid.T) { m.free(t, m.buffer(t)) }
	return map[string]func(*rapid.T){
		"": m.check, "alloc": m.alloc, "alloc again": m.alloc, "use": m.use, "use again": m.use,
		"free": free, "free again": free, "resize": m.resize,
		"hold": func(t *rapid.T) {
			switch b := m.buffer(t); {
			case b.hold == nil:
				hold, _, err := b.handle.Hold()
				require.NoError(t, err)
				b.hold = &hold
			case !b.freed:
				b.hold.Release()
				b.hold = nil
			}
		},
		"run": func(t *rapid.T) {
			q := m.queue(t)
			q.ran.Store(rapid.Uint64Range(q.ran.Load(), q.submitted.Load()).Draw(t, "ran"))
		},
		"rare": func(t *rapid.T) {
			switch rapid.IntRange(0, 4).Draw(t, "what") {
			case 0:
				other := m.queue(t)
				m.follow(m.queue(t), progress.Mark{Clock: other.clock, Seq: other.submitted.Load()})
			case 1:
				m.queue(t).Poll()
			case 2:
				m.queue(t).goPrivate()
				m.everPrivate = true
			case 3:
				require.NoError(t, m.pool.Trim())
			case 4:
				m.pool.Seal()
				m.pool.Unseal()
			}
		},
	}
}

func (m *model) check(t *rapid.T) {
	s := m.pool.Stats()
	require.Equal(t, m.live, s.Live)
	require.Equal(t, m.source.used, s.Reserved)
	require.LessOrEqual(t, s.PeakReserved, s.Limit)
	if !m.everPrivate {
		require.Equal(t, m.peak, s.PeakLive)
	}
	for _, b := range m.buffers {
		require.True(t, b.place.Region.(*regionDouble).backs(b.bytes()), "a buffer has no memory behind it")
	}
	for b := range m.pool.heap.freeBlocks {
		require.Equal(t, b.rightBin(), b.bin)
		for s, last := b.busy.first, (span{b.offset, b.offset}); s != nil; s, last = s.next, s.span {
			require.True(t, (s.span == last || s.lo >= last.hi) && s.lo < s.hi && s.hi <= b.end(), "spans are in order")
			require.True(t, s.next == nil && s == b.busy.last || s.next.prev == s)
		}
		require.False(t, b.prev.isFreeIn(b.arena) || b.next.isFreeIn(b.arena), "free neighbours are not merged")
		require.True(t, b.prev == nil && b.offset == 0 || b.prev.end() == b.offset && b.prev.next == b)
		require.True(t, b.next == nil && b.end() == b.segment.size || b.next.offset == b.end() && b.next.prev == b)
	}
}

func TestPoolAgreesWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Options{
			Limit:      rapid.SampledFrom([]int64{mib, 7 * mib, 64 * mib, 1024 * mib}).Draw(t, "limit"),
			Alignment:  rapid.SampledFrom([]int64{1, 512, 4096}).Draw(t, "alignment"),
			PageSize:   rapid.SampledFrom([]int64{0, 64 * kib, 2 * mib}).Draw(t, "page"),
			HostMemory: rapid.Bool().Draw(t, "host memory"),
		}
		o.Initial = rapid.SampledFrom([]int64{0, 1000, o.Limit / 2, o.Limit}).Draw(t, "initial")
		m := &model{after: map[[2]*progress.Clock]uint64{}}
		m.pool, m.source = newPool(t, o)
		m.pool.options.AliasesChunks = rapid.Bool().Draw(t, "aliases")
		m.pool.options.CopyChunk = func(Region, int64, Region, int64, int64) {}
		m.source.noAddresses = rapid.IntRange(0, 7).Draw(t, "addresses") == 7
		if rapid.Bool().Draw(t, "crowded") {
			m.source.capacity = max(m.source.used, o.Limit/2)
		}
		m.source.releasing = func(r *regionDouble, bytes span) {
			for _, use := range m.uses {
				require.False(t, use.buffer.touches(r, bytes) && use.mark.Clock.Done() < use.mark.Seq,
					"memory is released under work")
			}
		}
		for range rapid.IntRange(1, 16).Draw(t, "queues") {
			m.queues = append(m.queues, newQueueDouble(m.pool))
		}
		for range 5 {
			t.Repeat(m.actions())
		}

		for len(m.buffers) != 0 {
			m.free(t, m.buffers[0])
		}
		require.NoError(t, m.pool.Trim())
		require.Empty(t, m.pool.vacated)
		require.Zero(t, m.source.used, "everything merges back")
		require.Zero(t, m.pool.heap.taken)
		for _, q := range m.queues {
			require.NoError(t, q.Await(q.submitted.Load()))
		}
		left, err := m.pool.Close()
		require.False(t, left)
		require.NoError(t, err)
		require.Zero(t, m.source.regionsAlive)
	})
}
