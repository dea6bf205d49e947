package engine

import (
	"bytes"
	"context"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// seedBytes is about how much of an awkward pattern is sent from the host, for the device to double.
const seedBytes = 64 << 10

// Fill sets every element of a view to one value.
func (q *Queue) Fill(dst View, element []byte) error {
	switch {
	case dst.size == 0:
		return nil
	case dst.IsPinned():
		return submitOnce(q.sink, fillCommand(Operand{View: dst}, element))
	case dst.Device() != q.device:
		return errclass.Invalidf("the buffer is on %s; use a queue of that device", dst.Device())
	}
	period := shortestPeriod(element, q.device.Plan.Info.MaxPattern)
	if period == 0 || dst.Offset()%int64(period) != 0 {
		return q.fillByDoubling(Operand{View: dst}, element)
	}
	return submitOnce(q.sink, fillCommand(Operand{View: dst}, element[:period]))
}

// shortestPeriod is the least power of two, up to limit, at which an element repeats; or 0 if there is none.
func shortestPeriod(element []byte, limit int) int {
	for period := 1; period <= limit && len(element)%period == 0; period *= 2 {
		if bytes.Equal(element[period:], element[:len(element)-period]) {
			return period
		}
	}
	return 0
}

func repeat(memory, pattern []byte) {
	for done := copy(memory, pattern); done < len(memory); {
		done += copy(memory[done:], memory[:done])
	}
}

// fillByDoubling is for the patterns that drivers do not take.
func (q *Queue) fillByDoubling(dst Operand, element []byte) error {
	if err := q.Enter(); err != nil {
		return err
	}
	defer q.Leave()
	c := NewCopier()
	defer c.Close()
	var seed View
	size := int64(len(element))
	if err := c.claim.takeInTurn(context.Background(), func() error {
		return c.claim.take(q.device, min(dst.size, seedBytes), 1, func(room int64) (err error) {
			seed, err = q.runner.hostChunk(max(1, room/size) * size)
			return err
		})
	}); err != nil {
		return err
	}
	defer release(seed)
	q.NoteAllocation(seed)
	memory, err := seed.HostBytes(context.Background(), "Fill")
	if err != nil {
		return err
	}
	repeat(memory, element)
	err = submitOnce(q.sink, copyCommand(dst, Operand{View: seed, staging: true}, backend.Linear(seed.size)))
	for done := seed.size; done < dst.size && err == nil; done *= 2 {
		err = submitOnce(q.sink, copyCommand(dst.part(done, 0), dst, backend.Linear(min(done, dst.size-done))))
	}
	return err
}
