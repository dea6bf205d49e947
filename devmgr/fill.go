package devmgr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/timeline"
)

// seedBytes is about how much of an awkward pattern is sent from the host, for the device to double.
const seedBytes = 64 << 10

// Fill sets every element of dst to v, in q's order, while the caller goes on. If dst is device memory, q is on its
// device.
func Fill[T any](q *Queue, dst Buffer[T], v T) error {
	return q.wrap("Fill", q.fillForUser(dst.window, unsafe.Slice((*byte)(unsafe.Pointer(&v)), sizeOf[T]())))
}

func (q *Queue) fillForUser(dst window, element []byte) error {
	if err := q.usable(); err != nil {
		return err
	}
	if err := dst.checkLive(q.device.manager); err != nil || dst.size == 0 {
		return err
	}
	if owner := dst.device(); owner != q.device && !dst.isPinned() {
		return invalid(fmt.Sprintf("the buffer is on %s; use a queue of that device", owner))
	}
	if g := q.device.manager.debug; g != nil {
		accesses := []access{{handle: dst.handle, extent: dst.extent(), write: true}}
		return g.check(q, accesses, func() error { return q.fill(use{window: dst}, element) })
	}
	return q.fill(use{window: dst}, element)
}

func (q *Queue) fill(dst use, element []byte) error {
	if dst.isPinned() {
		pattern := bytes.Clone(element)
		span := timeline.Span{Kind: timeline.KindFill, Name: "host fill", Bytes: dst.size}
		return q.onHost(span, []use{dst}, func(uses []use) { repeat(uses[0].hostBytes(), pattern) })
	}
	period := shortestPeriod(element, q.device.plan.Info.MaxPattern)
	if period == 0 || dst.offset()%int64(period) != 0 {
		return q.fillByDoubling(dst.window, element)
	}
	c := q.newCommand(opFill)
	c.uses, c.pattern = append(c.uses, dst), append(c.pattern[:0], element[:period]...)
	return q.submit(c)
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
func (q *Queue) fillByDoubling(dst window, element []byte) error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.leave()
	size := int64(len(element))
	count := min(dst.size/size, max(1, seedBytes/size))
	seed, err := q.hostChunk(count * size)
	for ; errors.Is(err, ErrOutOfMemory) && count > 1; seed, err = q.hostChunk(count * size) {
		count = max(1, count/16)
	}
	if err != nil {
		return err
	}
	defer release(seed)
	memory, err := seed.settle(context.Background())
	if err != nil {
		return err
	}
	repeat(memory, element)
	err = q.hop(dst, seed, backend.Linear(seed.size), timeline.CauseNone)
	for done := seed.size; done < dst.size && err == nil; done *= 2 {
		err = q.hop(dst.part(done, 0), dst, backend.Linear(min(done, dst.size-done)), timeline.CauseNone)
	}
	return err
}
