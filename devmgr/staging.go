package devmgr

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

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
	// A call that waits its turn tries again after a random pause, whose bound doubles between these.
	firstRetry = 100 * time.Microsecond
	lastRetry  = 50 * time.Millisecond
)

// stagers counts the calls that hold, or are taking, staging memory from one device's pinned pool.
type stagers struct{ begun, ended atomic.Int64 }

// stagingClaim is one call's use of the pinned pools of up to two devices.
type stagingClaim struct {
	devices [2]*Device // nil where there is none
	// crowded means that another call may have had chunks during the last try.
	crowded bool
}

// room is how much the call may take from each of its pools.
func (c *stagingClaim) room() int64 {
	room := int64(math.MaxInt64)
	for _, d := range c.devices {
		if d != nil {
			live, _ := d.pinned.Usage()
			room = min(room, (d.plan.Pinned.Limit-live)/stagingShare)
		}
	}
	return room
}

// take calls allocate with the largest size, up to wanted, at which it succeeds and count chunks fit in the call's
// share. Allocate takes all its chunks or none. Unless take returns an error, the caller frees them and calls end.
func (c *stagingClaim) take(wanted, count int64, allocate func(size int64) error) error {
	var begun [len(c.devices)]int64
	c.crowded = false
	for i, d := range c.devices {
		if d != nil {
			ended := d.stagers.ended.Load()
			begun[i] = d.stagers.begun.Add(1)
			c.crowded = c.crowded || begun[i] != ended+1
		}
	}
	size := wanted
	if size > leastChunk {
		size = min(wanted, max(c.room()/count&^(leastChunk-1), leastChunk))
	}
	err := allocate(size)
	for errors.Is(err, ErrOutOfMemory) && size > leastChunk {
		size = max(size/4, leastChunk)
		err = allocate(size)
	}
	if err != nil {
		for i, d := range c.devices {
			c.crowded = c.crowded || d != nil && d.stagers.begun.Load() != begun[i]
		}
		c.end()
	}
	return err
}

// takeInTurn is take that waits, until ctx ends, for as long as other calls' chunks may be what is in the way. The
// pauses are random so that two calls which both cannot succeed stop taking each other for the cause.
func (c *stagingClaim) takeInTurn(ctx context.Context, wanted, count int64, allocate func(size int64) error) error {
	for bound := firstRetry; ; bound = min(2*bound, lastRetry) {
		err := c.take(wanted, count, allocate)
		if !c.crowded || !errors.Is(err, ErrOutOfMemory) {
			return err
		}
		select {
		case <-time.After(rand.N(bound)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *stagingClaim) end() {
	for _, d := range c.devices {
		if d != nil {
			d.stagers.ended.Add(1)
		}
	}
}

// hostChunk takes pinned memory that the caller will touch.
func (r *runner) hostChunk(size int64) (rawBuffer, error) {
	chunk, err := r.reserve(size, true)
	return chunk, r.device.explainStaging(err, size)
}

// errTiedUp is a chunk that could be had only by waiting for another queue.
var errTiedUp = errors.New("the pinned memory on offer is still in use on another queue")

// freeIfTiedUp frees a new chunk and returns errTiedUp, unless other queues are done with its memory within a moment.
// It is for a caller that can do without the chunk.
func (r *runner) freeIfTiedUp(chunk rawBuffer) error {
	var room [4]progress.Mark
	_, _, inherited, _ := chunk.handle.Marks(nil, room[:0]) // if the pool has closed, the chunk's first use says so
	for _, m := range inherited {
		if !r.stream.Clock().Covers(m) && !stream.Of(m.Clock).DoneSoon(m.Seq) {
			release(chunk)
			return errTiedUp
		}
	}
	return nil
}

func (d *Device) explainStaging(err error, size int64) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("staging through the pinned memory of %s: %w", d, d.explain(err, size, true))
}
