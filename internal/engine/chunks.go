package engine

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/timeline"
)

// One core copies at a fraction of the link's speed, so several share a transfer. Each has two chunks: it works on
// one while the device works on the other.
const (
	minChunk        = 1 << 20
	maxChunk        = 2 << 20
	chunksPerWorker = 2
	maxWorkers      = 16
)

// chunkedTransfer is a transfer through pinned chunks, whose pieces the workers claim in turn.
type chunkedTransfer struct {
	transfer
	// mover takes the chunks and copies the pieces. It is the queue's own runner, or its lane on the buffer's device.
	mover *runner
	first View // the chunk that the transfer cannot do without; its size is that of the pieces
	next  *atomic.Int64
}

// slot is a chunk and the part of the Go slice that it stands for.
type slot struct {
	chunk View
	host  []byte
}

// prepare takes the first chunk. With patient set, it waits while other calls or queues have the memory. Unless it
// returns an error, the caller calls run.
func (t *chunkedTransfer) prepare(claim *stagingClaim, patient bool) (err error) {
	d := t.queue.device
	if !t.buffer.IsPinned() && !d.reaches(t.buffer.View) {
		d = t.buffer.Device()
	}
	if t.mover, err = t.queue.lanes.runnerOn(d); err != nil {
		return err
	}
	wanted := min(t.buffer.size, max(minChunk, min(t.buffer.size/(maxWorkers*chunksPerWorker), maxChunk)))
	attempt := func() error {
		return claim.take(d, wanted, chunksPerWorker, func(size int64) (err error) {
			if t.first, err = t.mover.hostChunk(size); err != nil || patient {
				return err
			}
			return t.mover.freeIfInUse(t.first)
		})
	}
	if patient {
		return claim.takeInTurn(t.ctx, attempt)
	}
	return attempt()
}

// run moves the pieces in the queue's order: a lane follows the queue's earlier work, and its later work follows the
// lane.
func (t *chunkedTransfer) run() error {
	own := t.queue.runner
	if t.mover == own {
		return t.moveAll()
	}
	err := t.mover.follow(own.latest(), timeline.CauseStaging)
	if err == nil {
		err = t.moveAll()
	} else {
		release(t.first)
	}
	return cmp.Or(own.follow(t.mover.latest(), timeline.CauseStaging), err)
}

func (t *chunkedTransfer) moveAll() error {
	pieces := (t.buffer.size + t.first.size - 1) / t.first.size
	if pieces == 1 {
		s := slot{chunk: t.first}
		defer release(t.first)
		if err := t.move(&s, 0); err != nil {
			return err
		}
		return t.empty(&s)
	}
	shared := *t
	shared.next = new(atomic.Int64)
	return shared.runWorkers(pieces)
}

func (t *chunkedTransfer) runWorkers(pieces int64) error {
	room := t.mover.device.stagingRoom() / (chunksPerWorker * t.first.size)
	errs := make([]error, max(1, min(pieces, maxWorkers, int64(runtime.GOMAXPROCS(0)), room)))
	var group sync.WaitGroup
	for i := 1; i < len(errs); i++ {
		group.Go(func() {
			// Without a chunk this worker leaves its share to the others.
			chunk, err := t.extraChunk()
			if !chunk.handle.IsZero() {
				err = t.work(chunk)
			}
			errs[i] = err
		})
	}
	errs[0] = t.work(t.first)
	group.Wait()
	return cmp.Or(errs...)
}

// extraChunk takes another chunk if the pool has room for it.
func (t *chunkedTransfer) extraChunk() (View, error) {
	chunk, err := t.mover.reserve(t.first.size, true)
	if err == nil {
		err = t.mover.freeIfInUse(chunk)
	}
	if errors.Is(err, bufpool.ErrOutOfMemory) || errors.Is(err, bufpool.ErrSealed) || errors.Is(err, errChunkInUse) {
		return View{}, nil
	}
	return chunk, err
}

// work moves pieces until none is left, and frees its chunks.
func (t *chunkedTransfer) work(first View) (err error) {
	var slots [chunksPerWorker]slot
	slots[0].chunk = first
	used := 1
	defer func() {
		for i := range slots[:used] {
			if err == nil {
				err = t.empty(&slots[i])
			}
			release(slots[i].chunk)
		}
		if err != nil {
			t.next.Store(t.buffer.size)
		}
	}()
	for turn := 0; ; turn++ {
		at := t.next.Add(t.first.size) - t.first.size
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
		if err = t.move(&slots[turn%used], at); err != nil {
			return err
		}
	}
}

// move starts the piece at an offset on its way, once the slot's last piece is out of the chunk.
func (t *chunkedTransfer) move(s *slot, at int64) error {
	size := min(t.first.size, t.buffer.size-at)
	dst, src, host := t.buffer.part(at, size), Operand{View: s.chunk, staging: true}, t.host[at:at+size]
	if t.op == opRead {
		if err := t.empty(s); err != nil {
			return err
		}
		dst, src, s.host = src, dst, host
	} else if memory, err := s.chunk.HostBytes(t.ctx, ""); err != nil {
		return err
	} else if err := t.touch(memory, host); err != nil {
		return err
	}
	c := copyCommand(dst, src, backend.Linear(size))
	if c.ctx = t.ctx; t.mover != t.queue.runner {
		c.cause = timeline.CauseStaging
	}
	return submitOnce(t.mover, c)
}

// empty waits for the piece that the device is putting in the chunk, if any, and copies it to the Go slice.
func (t *chunkedTransfer) empty(s *slot) error {
	host := s.host
	if s.host = nil; host == nil {
		return nil
	}
	memory, err := s.chunk.HostBytes(t.ctx, "")
	if err != nil {
		return err
	}
	return t.touch(host, memory)
}
