package timeline

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"
)

// Viewers draw an arrow for a pair of flow events, each of which names a slice by a thread and a moment within it. A
// wait names its cause by number and may come before it, so the writer keeps some of each queue's recent spans, and
// of the waits for its next ones. A cause that is older than those ended long before its wait did.
const mostRemembered = 8192

// slice is a span as a viewer knows it.
type slice struct {
	interval
	device, tid int
	seq         uint64 // its own or, for a wait, that of its cause
}

// history belongs to one queue.
type history struct{ spans, waits []slice }

func remember(list []slice, s slice) []slice {
	if len(list) == mostRemembered {
		list = slices.Delete(list, 0, mostRemembered/2)
	}
	return append(list, s)
}

func (w *Writer) historyOf(device, queue int) *history {
	key := laneKey{device: device, queue: queue}
	if w.histories[key] == nil {
		w.histories[key] = new(history)
	}
	return w.histories[key]
}

// link writes the arrows that s completes, as a cause or as a wait.
func (w *Writer) link(s *Span, tid int) {
	this := slice{interval{s.Start, s.End}, s.Device, tid, s.Seq}
	if s.Seq != 0 && !s.Kind.timedOnHost() {
		h := w.historyOf(s.Device, s.Queue)
		h.spans = remember(h.spans, this)
		settled := 0
		for settled < len(h.waits) && w.settle(h, h.waits[settled]) {
			settled++
		}
		h.waits = slices.Delete(h.waits, 0, settled)
	}
	if this.seq = s.Awaited.Seq; this.seq != 0 {
		if h := w.historyOf(s.Awaited.Device, s.Awaited.Queue); !w.settle(h, this) {
			h.waits = remember(h.waits, this)
		}
	}
}

// settle writes a wait's arrow, unless its cause may be yet to come.
func (w *Writer) settle(h *history, wait slice) bool {
	known := len(h.spans) > 0 && h.spans[len(h.spans)-1].seq >= wait.seq
	if known {
		w.arrow(h, wait)
	}
	return known
}

func (w *Writer) linkTheRest() {
	for _, key := range slices.SortedFunc(maps.Keys(w.histories), func(a, b laneKey) int {
		return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.queue, b.queue))
	}) {
		for _, wait := range w.histories[key].waits {
			w.arrow(w.histories[key], wait)
		}
	}
}

func (w *Writer) arrow(h *history, wait slice) {
	n := sort.Search(len(h.spans), func(i int) bool { return h.spans[i].seq > wait.seq })
	if n == 0 {
		return
	}
	// Both moments lie just inside their slices, clear of the neighbours, and the arrow may not run backwards.
	const inset = 10 * time.Nanosecond
	cause := h.spans[n-1]
	to := wait.end - min(inset, (wait.end-wait.start)/2)
	from := min(to, cause.end)
	if from < cause.start {
		return
	}
	from -= min(inset, (from-cause.start)/2)
	w.flows++
	w.flowEnd("s", cause, from)
	w.flowEnd("f", wait, to)
}

func (w *Writer) flowEnd(phase string, on slice, at time.Duration) {
	w.beginEvent(phase, flowEvent, on.device)
	b := appendInt(w.buf, `,"tid":`, int64(on.tid))
	b = appendInt(b, `,"cat":"`+flowEvent+`","bp":"e","id":`, w.flows)
	w.buf = append(appendMicros(b, `,"ts":`, at), `,"args":{`...)
	w.endEvent()
}
