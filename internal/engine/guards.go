package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// When debugging, each buffer lies between two guards, and its memory is poisoned when it is new and when it is freed.
const (
	guardByte   = 0xA5
	newPoison   = 0xFF // NaN as a float, -1 as an integer
	freedPoison = 0xDD
)

// guardBefore is the size of a buffer's first guard. A buffer that can be lent only if it starts its slab has none.
func (r *region) guardBefore(p *bufpool.Place) int64 {
	if r.guard != 0 && !r.pinned && p.Size == r.memory.Size && r.device.Plan.Info.WholeHandles {
		return 0
	}
	return r.guard
}

// guarded is a buffer that no work uses, with its guards. Offsets count from the start of the first guard.
type guarded struct {
	start  int64 // where the buffer's own bytes do
	buffer View
	pinned []byte  // all the bytes, if they are host memory
	runner *runner // the service's, if they are not
}

func (g guarded) part(offset, size int64) Operand {
	return Operand{View: g.buffer.Part(offset, size).Unordered(), withGuards: true}
}

func (g guarded) read(offset int64, into []byte) error {
	if len(into) == 0 {
		return nil
	}
	if g.pinned != nil {
		copy(into, g.pinned[offset:])
		return nil
	}
	return g.runner.transferWhenIdle(context.Background(), opRead, g.part(offset, int64(len(into))), into)
}

func (g guarded) fill(offset, size int64, value byte) error {
	if size == 0 {
		return nil
	}
	if g.pinned != nil {
		repeat(g.pinned[offset:][:size], []byte{value})
		return nil
	}
	return submitOnce(g.runner, fillCommand(g.part(offset, size), []byte{value}))
}

// onGuarded waits for the work on a buffer, and then lends it to f.
func (d *Device) onGuarded(v View, f func(guarded) error) error {
	place, own, inherited, err := v.handle.Marks(nil, nil)
	if err != nil {
		return err
	}
	if err := stream.WaitUntilStopped(context.Background(), "Free", append(own, inherited...)...); err != nil {
		return err
	}
	start := place.Region.(*region).guardBefore(&place)
	if v.IsPinned() {
		ref := v.Ref(place)
		ref.Offset = 0
		return f(guarded{start: start, buffer: v, pinned: ref.Bytes(v.size + 2*d.Guard())})
	}
	return d.service.lend(func(r *runner) error {
		return errors.Join(f(guarded{start: start, buffer: v, runner: r}), r.sync(context.Background()))
	})
}

// SetGuards sets a buffer's guards, and poisons it after the bytes that a Resize has kept. The caller has entered the
// manager's calls.
func (d *Device) SetGuards(v View, kept int64) error {
	guard := d.Guard()
	return d.onGuarded(v, func(g guarded) error {
		return errors.Join(g.fill(0, g.start, guardByte), g.fill(g.start+kept, v.size-kept, newPoison),
			g.fill(g.start+v.size, guard, guardByte))
	})
}

// CheckGuards says which byte outside a buffer was written, or gives "" if none was. With freeing set it also poisons
// the buffer, unless a graph or an export still needs that.
func (d *Device) CheckGuards(v View, freeing bool) (overrun string, err error) {
	guard := d.Guard()
	err = d.onGuarded(v, func(g guarded) error {
		before, after := make([]byte, g.start), make([]byte, guard)
		if err := errors.Join(g.read(0, before), g.read(g.start+v.size, after)); err != nil {
			return err
		}
		slices.Reverse(before)
		changed := func(b byte) bool { return b != guardByte }
		if at := slices.IndexFunc(after, changed); at >= 0 {
			overrun = fmt.Sprintf("byte %d, past the end", v.size+int64(at))
		} else if at := slices.IndexFunc(before, changed); at >= 0 {
			overrun = fmt.Sprintf("byte %d, before the start", -1-at)
		}
		if !freeing || v.handle.Held() {
			return nil
		}
		return g.fill(g.start, v.size, freedPoison)
	})
	return overrun, err
}
