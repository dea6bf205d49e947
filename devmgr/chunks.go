package devmgr

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
)

// One core copies at a fraction of the link's speed, so several share a transfer. Each has two chunks: it works on
// one while the device works on the other.
const (
	minChunk        = 1 << 20
	maxChunk        = 2 << 20
	chunksPerWorker = 2
	maxWorkers      = 16
)

// firstChunk takes the staging buffer that a transfer cannot do without. Its size is that of the transfer's pieces.
func (q *Queue) firstChunk(total int64) (window, error) {
	size := min(total, max(minChunk, min(total/(maxWorkers*chunksPerWorker), maxChunk)))
	for {
		w, err := q.hostChunk(size)
		if !errors.Is(err, ErrOutOfMemory) || size <= leastChunk {
			return w, err
		}
		size = max(size/4, leastChunk)
	}
}

// chunkedTransfer is a transfer whose pieces the workers claim in turn.
type chunkedTransfer struct {
	queue  *Queue
	buffer window
	host   []byte
	size   int64 // of a piece
	next   atomic.Int64
}

// slot is a chunk and the part of the Go slice that it stands for.
type slot struct {
	chunk window
	host  []byte
}

func (q *Queue) transferInChunks(op operation, w window, host []byte, first window) error {
	count := (w.size + first.size - 1) / first.size
	if count == 1 {
		t := chunkedTransfer{queue: q, buffer: w, host: host, size: first.size}
		return t.work(op, first)
	}
	t := &chunkedTransfer{queue: q, buffer: w, host: host, size: first.size}
	// A ring that would take much of a small pinned.max has fewer workers.
	room := q.device.plan.Pinned.Limit / (4 * chunksPerWorker * first.size)
	errs := make([]error, max(1, min(count, maxWorkers, int64(runtime.GOMAXPROCS(0)), room)))
	var group sync.WaitGroup
	for i := 1; i < len(errs); i++ {
		group.Go(func() {
			// Without a chunk this worker leaves its share to the others.
			chunk, err := t.extraChunk()
			if !chunk.handle.IsZero() {
				err = t.work(op, chunk)
			}
			errs[i] = err
		})
	}
	errs[0] = t.work(op, first)
	group.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// extraChunk takes another chunk if the pool has room for it.
func (t *chunkedTransfer) extraChunk() (window, error) {
	w, err := t.queue.reserve(t.size, true)
	if errors.Is(err, ErrOutOfMemory) || errors.Is(err, ErrSealed) {
		return window{}, nil
	}
	return w, err
}

// work moves pieces until none is left, and frees its chunks.
func (t *chunkedTransfer) work(op operation, first window) (err error) {
	var slots [chunksPerWorker]slot
	slots[0].chunk = first
	used := 1
	defer func() {
		for _, s := range slots[:used] {
			if err == nil && op == opRead {
				err = s.empty()
			}
			release(s.chunk)
		}
		if err != nil {
			t.next.Store(t.buffer.size)
		}
	}()
	for turn := 0; ; turn++ {
		at := t.next.Add(t.size) - t.size
		if at >= t.buffer.size {
			return nil
		}
		if turn == used && used < len(slots) {
			if slots[used].chunk, err = t.extraChunk(); err != nil {
				return err
			} else if !slots[used].chunk.handle.IsZero() {
				used++
			}
		}
		if err = t.move(op, &slots[turn%used], at); err != nil {
			return err
		}
	}
}

func (t *chunkedTransfer) move(op operation, s *slot, at int64) error {
	size := min(t.size, t.buffer.size-at)
	part, box := t.buffer.part(at, size), backend.Linear(size)
	if op == opRead {
		if err := s.empty(); err != nil {
			return err
		}
		s.host = t.host[at : at+size]
		return t.queue.copy(s.chunk, part, box)
	}
	memory, err := s.chunk.settle(context.Background())
	if err != nil {
		return err
	}
	copy(memory, t.host[at:at+size])
	return t.queue.copy(part, s.chunk, box)
}

// empty waits for the piece that the device is putting in the chunk, if any, and copies it to the Go slice.
func (s *slot) empty() error {
	if s.host == nil {
		return nil
	}
	memory, err := s.chunk.settle(context.Background())
	copy(s.host, memory)
	s.host = nil
	return err
}
