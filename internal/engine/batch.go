package engine

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// A batch goes by the shapes of its commands: which kernel a launch runs, but not its values, buffers or range. It
// holds a command back only if the shapes so far have come before, so work that never repeats is launched as usual.
// What it holds runs as one graph, which is brought up to date first.
const (
	// window is the most commands that are held at once. The device runs one window while the host prepares the next.
	window = 32
	// firstWindow is shorter, since the device has nothing to run until it is submitted.
	firstWindow = 8
	// positions is how many commands into a batch the same shapes get a graph of their own, which keeps their values.
	positions = 64 * window
)

// batch is a runner's part in the batches on its queue.
type batch struct {
	runner  *runner
	open    atomic.Int32 // calls of Batch in progress
	foreign atomic.Int32 // calls of Do in progress, whose libraries use the driver's queue at any time
	submit  func() error // submitHeld, bound once so that holding makes no garbage
	watch   idleWatch

	// The stream's submit lock guards the fields below.
	position   int                        // of the next command in its batch
	prefix     uint64                     // a hash of the shapes so far in this window
	seen       *seenPrefixes              // nil until the first batch
	isAwaited  bool                       // see seenPrefixes
	recent     [4 * window]numberedPrefix // by seq, round and round
	held       []heldCommand
	heldHash   uint64 // of their position and shapes
	boundaries int64  // the manager's count of them, at the last command
	graphs     batchGraphs
	calls      interceptedCalls
}

type numberedPrefix struct{ seq, prefix uint64 }

// shape is what a graph's node keeps when it is updated.
type shape struct {
	op      operation
	name    *string
	kernel  backend.Kernel
	foreign uint64 // the kind of another library's launch
	pattern int    // the length of a fill's
}

// heldCommand is a command that has been numbered, and that the driver has yet to be given.
type heldCommand struct {
	shape
	seq     uint64
	at      time.Duration // when it was submitted, if a timeline was being recorded
	launch  backend.Launch
	command backend.Command // but for its Launch
	// work is set on the first launch of another library's call.
	work backend.ForeignWork
}

var shapeSeed = maphash.MakeSeed()

func (s shape) hash() uint64 { return maphash.Comparable(shapeSeed, s) }

// mix adds to a hash of a sequence.
func mix(hash, next uint64) uint64 {
	const odd = 0x9E3779B97F4A7C15
	hash = (hash ^ next) * odd
	return hash ^ hash>>32
}

// Batch calls f, during which the commands of the queues may be held back and submitted together. It returns f's error,
// and that of submitting the rest.
func Batch(queues []*Queue, f func() error) (fErr, err error) {
	for _, q := range queues {
		if q.capture == nil {
			q.runner.batch.begin()
		}
	}
	defer func() {
		for _, q := range queues {
			if q.capture == nil {
				err = cmp.Or(err, q.runner.batch.end())
			}
		}
	}()
	return f(), nil
}

// isPossible is false of an adopted queue, whose owner's work must not overtake what is held.
func (b *batch) isPossible() bool {
	return b.runner.device.Plan.Info.Graphs && !b.runner.stream.Native().Adopted()
}

func (b *batch) begin() {
	if b.isPossible() {
		b.open.Add(1)
		b.runner.device.Manager.batches.Add(1)
		b.watch.start(b)
	}
}

// end submits what is held, unless another batch is still open.
func (b *batch) end() error {
	if !b.isPossible() {
		return nil
	}
	defer b.runner.device.Manager.batches.Add(-1)
	if b.open.Add(-1) != 0 {
		return nil
	}
	s := b.runner.stream
	if _, err := s.Begin(); errors.Is(err, errclass.ErrClosed) {
		return nil // closing has submitted it
	} else if err != nil {
		return err
	}
	b.position = 0
	return s.End(b.calls.releaseComplete(b.runner)) // the device is busy with the last window meanwhile
}

func (b *batch) mayHold() bool { return b.open.Load() != 0 && b.foreign.Load() == 0 }

// shapeOf reports false for a command that a graph cannot update, or that others are likely to be waiting for.
func shapeOf(c *Command) (shape, bool) {
	s := shape{op: c.op, name: c.Name}
	switch c.op {
	case opLaunch:
		s.kernel = c.Launch.Kernel
		return s, !c.Launch.Cooperative
	case opFill:
		s.pattern = len(c.pattern)
		return s, s.pattern <= 4
	case opCopy:
		return s, c.box.IsLinear() && !c.refs[0].Memory.Pinned && !c.refs[1].Memory.Pinned && c.between.From == c.between.To
	}
	return s, false
}

// expects counts a command, and reports whether the shapes so far in its window have come before.
func (b *batch) expects(hash uint64) (known bool) {
	if b.position%window == 0 {
		b.prefix = uint64(b.position)
	}
	b.position, b.prefix = (b.position+1)%positions, mix(b.prefix, hash)
	if b.seen == nil {
		b.seen, b.submit = new(seenPrefixes), b.submitHeld
	}
	s := b.runner.stream
	if boundaries := b.runner.device.Manager.boundaries.Load(); boundaries != b.boundaries {
		b.boundaries = boundaries
		_ = s.SubmitHeld() // a failure sticks to the stream
	}
	if seq := s.TakeWanted(); seq != 0 && b.recent[seq%uint64(len(b.recent))].seq == seq {
		b.seen.markAwaited(b.recent[seq%uint64(len(b.recent))].prefix)
	}
	seq := s.Latest().Seq + 1
	b.recent[seq%uint64(len(b.recent))] = numberedPrefix{seq, b.prefix}
	known, b.isAwaited = b.seen.add(b.prefix)
	return known
}

// noteRefusal has the command that was last counted go straight to the driver next time too. Only a command that is not
// held back can be refused and leave its queue usable.
func (b *batch) noteRefusal() {
	if b.seen != nil {
		b.seen.forget(b.prefix)
	}
}

// hold reports whether it has taken the command of the submission in progress. The caller then calls endHolding.
func (b *batch) hold(c *Command) bool {
	s, ok := shapeOf(c)
	if !ok {
		return false
	}
	hash := s.hash()
	if !b.expects(hash) {
		return false
	}
	h := b.add(s, hash)
	if c.op == opLaunch {
		h.setLaunch(&c.Launch)
		b.runner.stream.NoteKernel(c.Name)
	} else {
		h.setCommand(c.forGraph())
	}
	return true
}

// add makes room for a command. It keeps the storage of the last one that was there.
func (b *batch) add(s shape, hash uint64) *heldCommand {
	if len(b.held) == 0 {
		b.heldHash = uint64(b.position)
	}
	b.held, b.heldHash = slices.Grow(b.held, 1)[:len(b.held)+1], mix(b.heldHash, hash)
	h := &b.held[len(b.held)-1]
	h.shape, h.seq, h.at, h.work = s, b.runner.stream.Latest().Seq+1, 0, 0
	if b.runner.stream.Timeline().On() {
		h.at = backend.Now()
	}
	return h
}

func (h *heldCommand) setLaunch(l *backend.Launch) {
	args, values := append(h.launch.Args[:0], l.Args...), append(h.launch.Values[:0], l.Values...)
	h.launch = *l
	h.launch.Args, h.launch.Values = args, values
}

func (h *heldCommand) setCommand(c backend.Command) {
	c.Pattern = append(h.command.Pattern[:0], c.Pattern...)
	h.command = c
}

// endHolding ends the submission in progress, and submits the window if it is full or another queue will want it.
func (b *batch) endHolding() error {
	s := b.runner.stream
	switch s.Hold(b.submit); {
	case b.isAwaited:
		return s.EndMarked(s.SubmitHeld())
	case b.position%window == 0 || b.position == firstWindow:
		return s.End(s.SubmitHeld())
	}
	s.EndHolding()
	return nil
}
