package devmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuyard/gpuyard/internal/stream"
)

// When debugging, each buffer lies between two guards, and its memory is poisoned when it is new and when it is freed.
const (
	guardByte   = 0xA5
	newPoison   = 0xFF // NaN as a float, -1 as an integer
	freedPoison = 0xDD
)

// guarded is part of a buffer, counted from the start of its first guard.
func guarded(w rawBuffer, offset, size int64) operand {
	return operand{rawBuffer: w.part(offset, size), withGuards: true}
}

// These read and fill a part that guarded gave.
type (
	guardReader func(part operand, into []byte) error
	guardFiller func(part operand, value byte) error
)

// onGuarded waits for the work on a buffer, and then lends f a way to read and fill its memory.
func (d *Device) onGuarded(w rawBuffer, f func(read guardReader, fill guardFiller) error) error {
	place, own, inherited, err := w.handle.Marks(nil, nil)
	if err != nil {
		return err
	}
	if err := stream.WaitUntilStopped(context.Background(), append(own, inherited...)...); err != nil {
		return err
	}
	if w.isPinned() {
		ref := w.ref(place)
		ref.Offset = 0
		memory := ref.Bytes(w.size + 2*d.guard)
		return f(func(o operand, into []byte) error {
			copy(into, memory[o.offset():])
			return nil
		}, func(o operand, value byte) error {
			repeat(memory[o.offset():][:o.size], []byte{value})
			return nil
		})
	}
	return d.service.lend(func(r *runner) error {
		err := f(
			func(o operand, into []byte) error { return r.transferWhenIdle(context.Background(), opRead, o, into) },
			func(o operand, value byte) error { return r.submit(fillCommand(o, []byte{value})) },
		)
		return errors.Join(err, r.sync(context.Background()))
	})
}

// arm sets a new buffer's guards and poisons it.
func (d *Device) arm(w rawBuffer) error {
	if err := d.manager.calls.enter(); err != nil {
		return err
	}
	defer d.manager.calls.leave()
	return d.onGuarded(w, func(_ guardReader, fill guardFiller) error {
		return errors.Join(fill(guarded(w, 0, d.guard), guardByte), fill(guarded(w, d.guard, w.size), newPoison),
			fill(guarded(w, d.guard+w.size, d.guard), guardByte))
	})
}

// disarm checks the guards of a buffer that is being freed, and poisons it unless a graph or an export still needs it.
func (d *Device) disarm(e entry) error {
	w := e.rawBuffer
	return d.onGuarded(w, func(read guardReader, fill guardFiller) error {
		err := d.checkGuards(e, read)
		if w.handle.Held() {
			return err
		}
		return errors.Join(err, fill(guarded(w, d.guard, w.size), freedPoison))
	})
}

func (d *Device) checkGuards(e entry, read guardReader) error {
	before, after := make([]byte, d.guard), make([]byte, d.guard)
	if err := errors.Join(read(guarded(e.rawBuffer, 0, d.guard), before),
		read(guarded(e.rawBuffer, d.guard+e.size, d.guard), after)); err != nil {
		return err
	}
	slices.Reverse(before)
	changed := func(b byte) bool { return b != guardByte }
	where := ""
	if at := slices.IndexFunc(after, changed); at >= 0 {
		where = fmt.Sprintf("byte %d, past the end", e.size+int64(at))
	} else if at := slices.IndexFunc(before, changed); at >= 0 {
		where = fmt.Sprintf("byte %d, before the start", -1-at)
	} else {
		return nil
	}
	return fmt.Errorf("%w: something wrote %s of the buffer of %d bytes allocated at %s",
		ErrOverrun, where, e.size, Site{Stack: e.site.Stack})
}

// checkLeakedGuards checks the buffers that Free never will.
func (d *Device) checkLeakedGuards() (err error) {
	if d.guard == 0 || d.ledger == nil {
		return nil
	}
	d.ledger.mu.Lock()
	leaked := slices.Collect(maps.Values(d.ledger.entries))
	d.ledger.mu.Unlock()
	for _, e := range leaked {
		err = errors.Join(err, d.onGuarded(e.rawBuffer, func(read guardReader, _ guardFiller) error {
			return d.checkGuards(e, read)
		}))
	}
	return d.wrap("Close", err)
}
