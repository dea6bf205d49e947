package stream

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/timeline"
)

// task is what must happen on the host before a stream may pass a gate.
type task struct {
	after progress.Mark // begun before the gate was, so that no two streams can wait for each other
	// checkpoint stands for after, and the task holds it. It is nil if after is complete or its stream has failed.
	checkpoint *checkpoint
	onlyToStop bool   // as in Wait
	gate       uint64 // the number of its gate
	run        func() // may be nil
	// failsAll means that run fails every stream that could wait for this one, or else none.
	failsAll bool
}

// isFallible reports whether the task may fail its stream without the driver's or any other stream's knowing.
func (t task) isFallible() bool { return !t.onlyToStop && !t.failsAll }

func (t task) release() {
	if t.checkpoint != nil {
		t.checkpoint.release()
	}
}

// gates holds a task for each of a stream's gates that is shut. A goroutine does them in order, while there are any.
type gates struct {
	opener   sync.WaitGroup
	open     func()        // the stream's openGates, bound once so that starting it makes no garbage
	marker   backend.Event // 0 until a gate is first timed; the submit lock guards it
	fallible atomic.Int64  // tasks that may yet fail the stream
	opened   atomic.Uint64 // the number of the last gate that was opened

	// mu guards the fields below. Those of tasks before first are done; the others' gates are shut.
	mu     sync.Mutex
	tasks  []task
	first  int
	parked []parkedWaiter
}

// EndOnHost ends a submission that is work for the CPU. Run is called on another goroutine once the stream's earlier
// work has succeeded, and later work waits for it.
func (s *Stream) EndOnHost(span timeline.Span, run func()) error {
	return s.endWithTask(span, task{run: run})
}

// EndOnHostForAll is EndOnHost for work that, if it goes wrong, fails all the streams of the manager before it returns.
// Other streams can then leave their waits for this one to the driver.
func (s *Stream) EndOnHostForAll(span timeline.Span, run func()) error {
	return s.endWithTask(span, task{run: run, failsAll: true})
}

func (s *Stream) endWithTask(span timeline.Span, t task) error {
	t.after = s.Latest()
	err := s.checkpointLocked()
	if err == nil {
		t.checkpoint, err = s.checkpointFor(t.after.Seq, neverCaller)
	}
	if err == nil {
		pending := s.timeline.Begin(span)
		err = s.gateLocked(t, &pending)
		pending.End(err)
	}
	return s.EndMarked(err)
}

// gateLocked holds the stream's later work until t is done. It takes over t's checkpoint. The caller holds the submit
// lock, and has just begun the span.
//
// No driver call may come between shutting a gate and handing over its task. Another thread can be waiting for the
// whole device with the driver's lock held, as CUDA does to destroy a graph, and then nobody would open the gate. A
// timed gate would end in such a call, so the span is timed by a marker on either side.
func (s *Stream) gateLocked(t task, span *record.Pending) error {
	err := s.markLocked(span)
	if err == nil {
		err = s.native.Gate()
	}
	if err != nil {
		t.release()
		return err
	}
	t.gate = gatesShut.Add(1)
	s.behind = gate{&s.gates, t.gate}
	s.gates.add(t)
	span.Extend()
	if err := s.markLocked(span); err != nil {
		return s.Fail(err) // even a refusal, since the gate is there
	}
	return nil
}

// markLocked gives a span's timer a command that does nothing, if the span is being recorded.
func (s *Stream) markLocked(span *record.Pending) (err error) {
	if !span.Recorded() {
		return nil
	}
	if s.gates.marker == 0 {
		if s.gates.marker, err = s.device.Driver.NewEvent(); err != nil {
			return err
		}
	}
	return s.native.Record(s.gates.marker)
}

// releaseMarker is for a stream that takes no more submissions.
func (s *Stream) releaseMarker() error {
	if s.gates.marker == 0 {
		return nil
	}
	return s.device.Driver.ReleaseEvent(s.gates.marker)
}

func (g *gates) add(t task) {
	if t.isFallible() {
		g.fallible.Add(1)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tasks = append(g.tasks, t); len(g.tasks) == 1 {
		g.opener.Add(1)
		go g.open()
	}
}

// openGates never takes the submit lock, whose holder may be blocked behind one of the gates.
func (s *Stream) openGates() {
	g := &s.gates
	defer g.opener.Done()
	g.mu.Lock()
	t := g.tasks[g.first]
	g.mu.Unlock()
	for more := true; more; t, more = g.next() {
		if err := t.await(); err != nil && !t.onlyToStop {
			_ = s.Fail(err) // the stream's next call reports it
		} else if t.run != nil {
			t.run()
		}
		if t.isFallible() {
			g.fallible.Add(-1)
		}
		if err := s.native.OpenGate(); err != nil {
			_ = s.Fail(err) // likewise
		}
	}
}

// next drops the task that is done, and gives the one after it.
func (g *gates) next() (task, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.noteOpenedLocked(g.tasks[g.first].gate)
	g.tasks[g.first] = task{}
	if g.first++; 2*g.first >= len(g.tasks) {
		g.tasks, g.first = slices.Delete(g.tasks, 0, g.first), 0 // keeps its storage
	}
	if len(g.tasks) == 0 {
		return task{}, false
	}
	return g.tasks[g.first], true
}

// await blocks until the work that the task follows has stopped, releases the checkpoint, and returns the work's
// failure.
func (t task) await() error {
	defer t.release()
	other, c := Of(t.after.Clock), t.checkpoint
	err := other.FailureAt(t.after.Seq)
	if c != nil {
		err = c.await(context.Background(), t.after.Seq)
	}
	// A failure may be found while the work is still running. Waiting for the whole of the failed stream is safe only
	// if it took nothing after the request, since that could be waiting for this gate.
	switch f := other.failure.Load(); {
	case err == nil || f == nil:
	case c != nil && c.recorded.Load():
		_ = other.device.Driver.Await(c.event) // it can only repeat the failure
	default:
		<-f.drained
	}
	return err
}
