package devmgr

import (
	"bytes"
	"context"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/race"
)

// seedBytes is about how much of an awkward pattern is sent from the host, for the device to double.
const seedBytes = 64 << 10

// Fill sets every element of dst to v, in q's order, while the caller goes on. If dst is device memory, q is on its
// device.
func Fill[T any](q *Queue, dst Buffer[T], v T) error {
	return q.wrap("Fill", q.fillForUser(dst.rawBuffer, unsafe.Slice((*byte)(unsafe.Pointer(&v)), sizeOf[T]())))
}

func (q *Queue) fillForUser(dst rawBuffer, element []byte) error {
	if err := q.usable(); err != nil {
		return err
	}
	if err := dst.checkLive(q.device.manager); err != nil || dst.size == 0 {
		return err
	}
	if owner := dst.device(); owner != q.device && !dst.isPinned() {
		return errclass.Invalidf("the buffer is on %s; use a queue of that device", owner)
	}
	if q.checksRaces() {
		return q.checked([]race.Access{dst.access(true)}, func() error { return q.fill(dst, element) })
	}
	return q.fill(dst, element)
}

func (q *Queue) fill(dst rawBuffer, element []byte) error {
	if dst.isPinned() {
		return q.sink.submit(fillCommand(operand{rawBuffer: dst}, element))
	}
	period := shortestPeriod(element, q.device.plan.Info.MaxPattern)
	if period == 0 || dst.offset()%int64(period) != 0 {
		return q.fillByDoubling(dst, element)
	}
	return q.sink.submit(fillCommand(operand{rawBuffer: dst}, element[:period]))
}

// fillCommand is a fill by the driver, with a pattern that it takes, or of pinned memory by the CPU.
func fillCommand(dst operand, pattern []byte) *command {
	c := newCommand(opFill)
	if dst.isPinned() {
		c.op = opHostFill
	}
	c.operands, c.pattern = append(c.operands, dst), append(c.pattern[:0], pattern...)
	return c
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
func (q *Queue) fillByDoubling(dst rawBuffer, element []byte) error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.leave()
	var seed rawBuffer
	size, claim := int64(len(element)), stagingClaim{devices: [2]*Device{q.device}}
	if err := claim.takeInTurn(context.Background(), min(dst.size, seedBytes), 1, func(room int64) (err error) {
		seed, err = q.runner.hostChunk(max(1, room/size) * size)
		return err
	}); err != nil {
		return err
	}
	defer claim.end()
	defer release(seed)
	memory, err := seed.hostBytes(context.Background(), "Fill")
	if err != nil {
		return err
	}
	repeat(memory, element)
	err = q.sink.submit(copyCommand(dst, seed, backend.Linear(seed.size)))
	for done := seed.size; done < dst.size && err == nil; done *= 2 {
		err = q.sink.submit(copyCommand(dst.part(done, 0), dst, backend.Linear(min(done, dst.size-done))))
	}
	return err
}
