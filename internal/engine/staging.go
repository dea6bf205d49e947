package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Copies and transfers that run at once share the pinned memory that the program has left. Each takes only a share of
// what remains, so that one which is held up by its own queue leaves room for the next. A call that finds no room
// while others have chunks waits its turn, and so is out of memory only when the program's own buffers are the cause.
const (
	stagingShare = 4
	// leastChunk is the smallest staging buffer worth having when pinned memory is short.
	leastChunk = 4 << 10
)

// stagers is the calls that hold, or are taking, staging memory from one device's pinned pool.
type stagers struct {
	joined, left atomic.Int64
	// turn is a semaphore for the calls that found no room. Only its holder tries again, so that two calls which both
	// cannot succeed do not take each other for the cause.
	turn chan struct{}
	// freed tells the holder of turn that a call has left.
	freed chan struct{}
}

func (s *stagers) open() { s.turn, s.freed = make(chan struct{}, 1), make(chan struct{}, 1) }

// stagingClaim is one call's place among the stagers of some devices. The zero stagingClaim has none.
type stagingClaim struct {
	places []stagingPlace
	// full is the device that last had no room while another call may have had chunks there, or nil.
	full *Device
}

type stagingPlace struct {
	device *Device
	ticket int64 // the device's count of joined, once this call had
	alone  bool  // no other call had a place then
}

func (c *stagingClaim) join(d *Device) stagingPlace {
	if i := slices.IndexFunc(c.places, func(p stagingPlace) bool { return p.device == d }); i >= 0 {
		return c.places[i]
	}
	left := d.stagers.left.Load()
	ticket := d.stagers.joined.Add(1)
	c.places = append(c.places, stagingPlace{d, ticket, ticket == left+1})
	return c.places[len(c.places)-1]
}

// stagingRoom is how much one call may take from the device's pinned pool.
func (d *Device) stagingRoom() int64 {
	live, _ := d.Pinned.Usage()
	return (d.Plan.Pinned.Limit - live) / stagingShare
}

// take calls allocate with the largest size, up to wanted, at which it succeeds and count chunks fit in the call's
// share of d's pool. Allocate takes all its chunks or none. The caller frees them, and then calls end.
func (c *stagingClaim) take(d *Device, wanted, count int64, allocate func(size int64) error) error {
	place, size := c.join(d), wanted
	if size > leastChunk {
		size = min(wanted, max(d.stagingRoom()/count&^(leastChunk-1), leastChunk))
	}
	err := allocate(size)
	for errors.Is(err, bufpool.ErrOutOfMemory) && size > leastChunk {
		size = max(size/4, leastChunk)
		err = allocate(size)
	}
	if errors.Is(err, bufpool.ErrOutOfMemory) && (!place.alone || d.stagers.joined.Load() != place.ticket) {
		c.full = d
	}
	return err
}

// takeInTurn calls attempt, which calls take and keeps no chunk if it fails. It tries again, until ctx ends, for as
// long as other calls' chunks may be what is in the way.
func (c *stagingClaim) takeInTurn(ctx context.Context, attempt func() error) error {
	err := attempt()
	for c.full != nil {
		c.end()
		err = c.retry(ctx, c.full, attempt)
	}
	return err
}

// retry takes its turn on a device, and tries again each time that a call leaves there, until that device is no longer
// what is full.
func (c *stagingClaim) retry(ctx context.Context, d *Device, attempt func() error) error {
	c.full = nil
	select {
	case d.stagers.turn <- struct{}{}:
		defer func() { <-d.stagers.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		if err := attempt(); c.full != d {
			return err
		}
		c.full = nil
		c.leave(d)
		select {
		case <-d.stagers.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// end gives up the call's places. It is safe to repeat.
func (c *stagingClaim) end() { c.leave(nil) }

// leave is end that does not tell the holder of one device's turn, who is the caller.
func (c *stagingClaim) leave(turnHeld *Device) {
	for _, p := range c.places {
		if p.device.stagers.left.Add(1); p.device != turnHeld {
			select {
			case p.device.stagers.freed <- struct{}{}:
			default:
			}
		}
	}
	clear(c.places)
	c.places = c.places[:0]
}

// hostChunk takes pinned memory that the caller will touch.
func (r *runner) hostChunk(size int64) (View, error) {
	chunk, err := r.reserve(size, true)
	return chunk, r.device.explainStaging(err, size)
}

// errChunkInUse is a chunk that could be had only by waiting for another queue.
var errChunkInUse = errors.New("the pinned memory on offer is still in use on another queue")

// freeIfInUse frees a new chunk and returns errChunkInUse, unless other queues are done with its memory within a
// moment. It is for a caller that can do without the chunk.
func (r *runner) freeIfInUse(chunk View) error {
	var room [4]progress.Mark
	_, _, inherited, _ := chunk.handle.Marks(nil, room[:0]) // if the pool has closed, the chunk's first use says so
	for _, m := range inherited {
		if !r.stream.Clock().RunsAfter(m) && !stream.Of(m.Clock).DoneSoon(m.Seq) {
			release(chunk)
			return errChunkInUse
		}
	}
	return nil
}

func (d *Device) explainStaging(err error, size int64) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("staging through the pinned memory of %s: %w", d, d.Owner.Explain(err, size, true))
}
