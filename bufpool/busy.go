package bufpool

import (
	"github.com/gpuyard/gpuyard/internal/progress"
)

// busyScan bounds the spans that a search passes at each end of a free block. It keeps Alloc's time the same however
// many queues have left marks there.
const busyScan = 16

// busySpan is a mark on some bytes of a free block, so that blocks can merge at once and the idle bytes beside a busy
// block stay usable.
type busySpan struct {
	progress.Mark
	span
	freedAt    uint64 // orders the marks of different queues by when the pool got them back
	prev, next *busySpan
}

// busyList is a free block's spans, by address. Two spans cover the same bytes or none in common, so both their ends
// are in order. Complete ones stay until they are next passed.
type busyList struct{ first, last *busySpan }

// join adds the spans of the bytes that come next.
func (l *busyList) join(after busyList) {
	switch {
	case after.first == nil:
	case l.first == nil:
		*l = after
	default:
		l.last.next, after.first.prev, l.last = after.first, l.last, after.last
	}
}

// past is the first span that ends after an address, or nil. It searches from both ends at once.
func (l *busyList) past(at int64) *busySpan {
	for front, back := l.first, l.last; ; front, back = front.next, back.prev {
		if front == nil || front.hi > at {
			return front
		}
		if back.hi <= at {
			return back.next
		}
	}
}

func (h *heap) addSpan(l *busyList, m progress.Mark, bytes span, freedAt uint64) {
	if h.spareSpans == nil {
		batch := make([]busySpan, blockBatch)
		for i := range batch {
			batch[i].next, h.spareSpans = h.spareSpans, &batch[i]
		}
	}
	s := h.spareSpans
	h.spareSpans = s.next
	s.Mark, s.span, s.freedAt, s.prev, s.next = m, bytes, freedAt, nil, nil
	l.join(busyList{s, s})
}

// dropSpan gives the span that came next.
func (h *heap) dropSpan(l *busyList, s *busySpan) *busySpan {
	next := s.next
	if s.prev != nil {
		s.prev.next = next
	} else {
		l.first = next
	}
	if next != nil {
		next.prev = s.prev
	} else {
		l.last = s.prev
	}
	s.Clock, s.next, h.spareSpans = nil, h.spareSpans, s
	return next
}

// joinSpans joins the lists of two neighbours. At the seam it drops complete spans, and folds two that say the same.
func (h *heap) joinSpans(before, after busyList) busyList {
	for before.last != nil && !before.last.Pending() {
		h.dropSpan(&before, before.last)
	}
	for after.first != nil && !after.first.Pending() {
		h.dropSpan(&after, after.first)
	}
	if a, b := before.last, after.first; a != nil && b != nil && a.Mark == b.Mark && a.hi == b.lo &&
		(a.prev == nil || a.prev.hi != a.hi) && (b.next == nil || b.next.lo != b.lo) {
		a.hi, a.freedAt = b.hi, max(a.freedAt, b.freedAt)
		h.dropSpan(&after, b)
	}
	before.join(after)
	return before
}

// splitSpans takes from a list what lies before an address.
func (h *heap) splitSpans(l *busyList, at int64) (before busyList) {
	rest := l.past(at)
	if rest == nil {
		before, *l = *l, busyList{}
		return before
	}
	if rest.prev != nil {
		before = busyList{l.first, rest.prev}
		l.first, rest.prev.next, rest.prev = rest, nil, nil
	}
	for s := rest; s != nil && s.lo < at; s = s.next {
		h.addSpan(&before, s.Mark, span{s.lo, at}, s.freedAt)
		s.lo = at
	}
	return before
}

// inherit moves the marks on a new buffer's block from the start of a list, keeping the latest of each queue.
func (h *heap) inherit(b *block, l *busyList) {
	found := markSet{all: h.scratch[:0]}
	for s := l.first; s != nil && s.lo < b.end(); {
		if s.Pending() {
			found.add(s.Mark)
		}
		if s.hi > b.end() {
			s.lo, s = b.end(), s.next
		} else {
			s = h.dropSpan(l, s)
		}
	}
	for _, m := range found.all {
		b.marks = append(b.marks, mark{m, m.Seq})
	}
	clear(found.all)
}

// ready finds where, within some bytes of a free block, user could work on size of them at once.
func (l *busyList) ready(user *progress.Clock, within span, size int64) (at int64, found bool) {
	at = within.lo
	passed := 0
	for s := l.past(at); s != nil && s.lo < at+size && at+size <= within.hi; s = s.next {
		if s.hi > at && !user.RunsAfter(s.Mark) {
			if passed++; passed > busyScan {
				return l.readyNearEnd(user, span{at, within.hi}, size)
			}
			at = s.hi
		}
	}
	return at, at+size <= within.hi
}

// readyNearEnd prefers a gap among the last spans to the bytes after them, or the pool would creep upwards.
func (l *busyList) readyNearEnd(user *progress.Clock, within span, size int64) (at int64, found bool) {
	end, passed := within.hi, 0
	for s := l.last; s != nil && s.hi > within.lo && passed < 2*busyScan; s = s.prev {
		busy := !user.RunsAfter(s.Mark)
		if busy || found {
			passed++
		}
		if busy && s.hi+size <= end {
			at, found = s.hi, true
		}
		if busy {
			end = min(end, s.lo)
		}
	}
	return at, found
}

// delay is 0 if user could work on these bytes at once. Otherwise it is larger the more recently they were freed, and
// so the longer the wait is likely to be. It stops looking once it has reached enough.
func (l *busyList) delay(user *progress.Clock, bytes span, enough uint64) (delay uint64) {
	for s := l.past(bytes.lo); s != nil && s.lo < bytes.hi && delay < enough; s = s.next {
		if !user.RunsAfter(s.Mark) {
			delay = max(delay, s.freedAt)
		}
	}
	return delay
}

// couldDeadlock reports whether these bytes have work on them that a queue must not be made to wait for. The pool would
// rather grow to its limit.
func (l *busyList) couldDeadlock(queue *progress.Clock, bytes span) bool {
	for s := l.past(bytes.lo); s != nil && s.lo < bytes.hi; s = s.next {
		if !queue.MayAwait(s.Clock) && !queue.RunsAfter(s.Mark) {
			return true
		}
	}
	return false
}

// waiting is how many bytes of a free block are under pending marks. It drops the complete ones.
func (h *heap) waiting(l *busyList) (bytes int64) {
	counted := int64(0)
	for s := l.first; s != nil; {
		if !s.Pending() {
			s = h.dropSpan(l, s)
			continue
		}
		bytes += s.hi - max(s.lo, counted)
		counted, s = s.hi, s.next
	}
	return bytes
}
