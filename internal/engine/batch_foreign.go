package engine

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
)

// directAfterDiscard is how many calls of a name go straight to the driver once the work of one has been discarded. The
// cause may be the library's, and so come again, or another thread's wait for the whole device.
const directAfterDiscard = 1024

// mostRunning is how much intercepted work is kept for the end of its batch, when releasing it holds up nothing.
const mostRunning = 256

// interceptedCalls is what a batch keeps of other libraries' calls.
type interceptedCalls struct {
	latest backend.Intercepted
	direct map[*string]int // by name, how many more calls are not to be intercepted
	// running is the work that is not known to be complete, oldest first. A library may tie what its kernels use to it.
	running []runningWork
}

type runningWork struct {
	work backend.ForeignWork
	seq  uint64
}

// intercept calls the library with the submit lock held, and holds back its launches as if they were ours. Unless it
// reports true, nothing of the call has run, and the caller makes it the usual way.
func (b *batch) intercept(c *foreignCall) (done bool, err error) {
	s, context := b.runner.stream, b.runner.device.Driver
	c.op = opEnqueue
	if err := b.runner.begin(&c.Command); err != nil {
		return true, err
	}
	if !b.mayHold() || !b.expects(shape{op: opEnqueue, name: c.Name}.hash()) || b.calls.goesDirectly(c.Name) ||
		!context.BeginInterception() {
		err := s.End(nil)
		return err != nil, err
	}
	s.LendThread()
	// What the library has enqueued runs even if it fails or panics.
	defer func() {
		s.ReclaimThread()
		context.EndInterception()
		if done = b.calls.latest.Work != 0; done {
			err = cmp.Or(err, b.endIntercepted(c.Name))
			return
		}
		b.calls.sendDirectly(c.Name, directAfterDiscard)
		// The library's error or panic is likely to come from the discarding. If not, the next call brings it again.
		_ = recover()
		err = s.End(nil)
		done = err != nil
	}()
	return true, s.Native().Intercept(c.callF, &b.calls.latest)
}

// endIntercepted ends the submission of the latest call.
func (b *batch) endIntercepted(name *string) error {
	s, got := b.runner.stream, b.calls.latest
	b.calls.running = append(b.calls.running, runningWork{got.Work, s.Latest().Seq + 1})
	s.NoteKernel(name)
	if got.Launches == nil {
		b.calls.sendDirectly(name, math.MaxInt)
		call := shape{op: opEnqueue, name: name}
		err := s.SubmitHeld()
		if err == nil {
			err = b.issue(&heldCommand{shape: call, work: got.Work})
		}
		if err != nil {
			err = s.Fail(err) // even a refusal, since the library takes its work to be queued
		}
		return s.EndMany(err)
	}
	for i, l := range got.Launches {
		launch := shape{op: opEnqueue, name: name, foreign: l.Kind}
		h := b.add(launch, launch.hash())
		if h.setCommand(backend.Command{Foreign: l}); i == 0 {
			h.work = got.Work
		}
	}
	return b.endHolding()
}

func (c *interceptedCalls) goesDirectly(name *string) bool {
	left := c.direct[name]
	if left != 0 {
		c.direct[name] = left - 1
	}
	return left != 0
}

func (c *interceptedCalls) sendDirectly(name *string, calls int) {
	if c.direct == nil || len(c.direct) >= mostForeignNames {
		c.direct = map[*string]int{}
	}
	c.direct[name] = calls
}

func (c *interceptedCalls) releaseComplete(r *runner) (err error) {
	n := 0
	for done := r.stream.Clock().Done(); n < len(c.running) && c.running[n].seq <= done; n++ {
		err = errors.Join(err, r.device.Driver.ReleaseForeign(c.running[n].work))
	}
	c.running = slices.Delete(c.running, 0, n)
	return err
}
