package engine

import (
	"sync/atomic"
	"time"
)

// This file has what makes a batch submit its commands early, other than a wait for one of them.

// submitHeldOnCard is for a library's call that may wait for the whole card, as before it frees what its earlier work
// uses.
func (d *Device) submitHeldOnCard() {
	if d.Manager.batches.Load() == 0 {
		return
	}
	for _, s := range d.streamsOnCard() {
		s.SubmitHeldNow()
	}
}

// SubmitHeld hands the drivers what every batch holds.
func (m *Manager) SubmitHeld() {
	for _, d := range m.Devices {
		d.submitHeldOnCard()
	}
}

// NoteBoundary is for the start or the end of a step or of a user's region, while a timeline is recorded. A batch puts
// no commands from both sides of it in one graph, which the device times as a whole.
func (m *Manager) NoteBoundary() { m.boundaries.Add(1) }

// idleFor is about how long commands stay held while the program submits no other, and does something else.
const idleFor = time.Millisecond

// idleWatch submits what is held when the program has stopped submitting, since it may be computing on the host or
// waiting for something that those commands will do. Its timer keeps going from one batch to the next.
type idleWatch struct {
	running atomic.Bool
	// These belong to whoever has set running.
	timer  *time.Timer
	latest uint64 // the last submission, at the previous look
}

func (w *idleWatch) start(b *batch) {
	switch {
	case w.running.Load() || w.running.Swap(true):
	case w.timer == nil:
		w.timer = time.AfterFunc(time.Hour, func() { w.look(b) })
		fallthrough
	default:
		w.timer.Reset(idleFor)
	}
}

func (w *idleWatch) look(b *batch) {
	s := b.runner.stream
	latest := s.Latest().Seq
	idle := latest == w.latest
	if w.latest = latest; idle && b.open.Load() == 0 {
		if w.running.Store(false); b.open.Load() != 0 {
			w.start(b)
		}
		return
	}
	if idle {
		_ = s.Record(latest) // a failure sticks to the stream
	}
	w.timer.Reset(idleFor)
}
