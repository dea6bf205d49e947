package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize/english"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/job"
)

// usualSize is how many devices a call keeps track of without a Go allocation.
const usualSize = 32

var errNilFunction = errclass.Invalidf("the function is nil")

// Group is a queue on each of several devices. It owns nothing, and needs no closing.
type Group struct {
	queues []*devmgr.Queue
	cores  []*engine.Queue // of the queues
	// card has the same number for two devices if the kernels of each may use the other's memory.
	card []int
	// sides has the second queue of each device, once an exchange has needed it.
	sides []atomic.Pointer[devmgr.Queue]
	world *world // nil unless other ranks have devices of the group too
}

// New makes a group of queues, each on a different device of one manager. The first also does the group's serial work.
func New(queues ...*devmgr.Queue) (*Group, error) {
	if len(queues) == 0 {
		return nil, wrap("group.New", errclass.Invalidf("a group needs at least one queue"))
	}
	g := &Group{queues: slices.Clone(queues), card: make([]int, len(queues))}
	g.sides = make([]atomic.Pointer[devmgr.Queue], len(queues))
	for i := range queues {
		if err := g.admit(i); err != nil {
			return nil, wrap("group.New", fmt.Errorf("queue %d: %w", i, err))
		}
	}
	return g, nil
}

func (g *Group) admit(i int) error {
	if err := builtin.CheckQueue(g.queues[i]); err != nil {
		return err
	}
	core := engine.Of(g.queues[i])
	g.cores, g.card[i] = append(g.cores, core), i
	for earlier, other := range g.cores[:i] {
		switch {
		case other.Device() == core.Device():
			return errclass.Invalidf("it is on %s, as queue %d is; a group has one queue for each device",
				g.device(i), earlier)
		case other.Device().Manager != core.Device().Manager:
			return errclass.Invalidf("it belongs to another manager than queue %d", earlier)
		case core.Device().IsLocalTo(other.Device()):
			g.card[i] = g.card[earlier]
		}
	}
	return nil
}

// All is New for the queue with this name on every device of a manager.
func All(m *devmgr.Manager, queue string) (*Group, error) {
	g, err := all(m, queue)
	return g, wrap("group.All", err)
}

func all(m *devmgr.Manager, queue string) (*Group, error) {
	if m == nil {
		return nil, errclass.Invalidf("the manager is nil")
	}
	var queues []*devmgr.Queue
	for _, d := range m.Devices() {
		q, err := d.Queue(queue)
		if err != nil {
			return nil, err
		}
		queues = append(queues, q)
	}
	return New(queues...)
}

// Queues lists the group's queues, in a new slice. Wherever a call takes or gives one thing for each device, they are
// in this order.
func (g *Group) Queues() []*devmgr.Queue {
	if g == nil {
		return nil
	}
	return slices.Clone(g.queues)
}

// Each calls f for each queue in turn, on the caller's goroutine, until it returns an error. It makes no Go allocation.
func (g *Group) Each(f func(i int, q *devmgr.Queue) error) error {
	err := g.check()
	if err == nil && f == nil {
		err = errNilFunction
	}
	if err != nil {
		return g.conclude("group.Each", err)
	}
	for i := 0; i < len(g.queues) && err == nil; i++ {
		err = f(i, g.queues[i])
	}
	return g.spread(err)
}

// BuildKernel builds a kernel for every device at once, and blocks meanwhile. It gives one for each device.
func (g *Group) BuildKernel(src devmgr.Source, name string) ([]*devmgr.Kernel, error) {
	if err := g.check(); err != nil {
		return nil, wrap("group.BuildKernel", err)
	}
	kernels := make([]*devmgr.Kernel, len(g.queues))
	if err := g.atOnce(func(i int) (err error) {
		kernels[i], err = g.device(i).BuildKernel(src, name)
		return err
	}); err != nil {
		return nil, wrap("group.BuildKernel", err)
	}
	return kernels, nil
}

var callBarrier builtin.Call = "group.Barrier"

// Barrier holds the later work of every queue until the work submitted so far to all of them is complete, on every
// rank. The caller does not wait.
func (g *Group) Barrier() error {
	defer g.region(callBarrier).End()
	err := g.check()
	switch {
	case err != nil:
	case g.world == nil:
		err = g.barrier(nil)
	default:
		if err = g.cores[0].CheckCommand(); err == nil {
			err = g.barrier(g.meetRanks)
		}
	}
	return g.concludeCollective(callBarrier, err)
}

func (g *Group) meetRanks() error {
	return g.message(g.queues[0], messaging{
		call: &callBarrier, run: func(t *job.Turn, _, _ [][]byte) error { return t.Barrier() },
	})
}

// barrier has between, unless it is nil, submit the first queue's work that lies between the earlier work of all the
// queues and their later work.
func (g *Group) barrier(between func() error) error {
	return named(g.queues[0], "After", engine.Barrier(g.cores, between))
}

// Sync blocks until the work submitted so far to each of this rank's queues is complete, or ctx ends. It reports every
// queue that has failed, or else a [Send] that another rank has refused. Cancelling leaves the work running.
func (g *Group) Sync(ctx context.Context) error {
	if g == nil || len(g.queues) == 0 {
		return wrap("group.Sync", errNilGroup)
	}
	var failures error
	for _, q := range g.queues {
		err := q.Sync(ctx)
		failures = errors.Join(failures, err)
		if err != nil && (g.world != nil || !errors.Is(err, devmgr.ErrQueueFailed)) {
			break // the other queues would say the same
		}
	}
	if failures == nil && g.world != nil {
		failures = g.world.takeRefusal()
	}
	g.tellRanks(failures)
	return wrap("group.Sync", failures)
}

// Do is [devmgr.Queue.Do] for all the queues together, for a library such as NCCL whose calls for several devices must
// be made as one. It calls f once, on a locked thread with the first device's context current, and gives it the handles
// of each device. Uses is empty, or has for each device the buffers that the library touches there.
func (g *Group) Do(f func([]devmgr.Native) error, uses ...[]devmgr.AnyBuffer) error {
	const call = "group.Do"
	defer g.region(call).End()
	switch err := g.check(); {
	case err != nil:
		return g.conclude(call, err)
	case f == nil:
		return wrap(call, errNilFunction)
	case len(uses) == 0:
		uses = make([][]devmgr.AnyBuffer, len(g.queues))
	case len(uses) != len(g.queues):
		return wrap(call, errclass.Invalidf("it is given %s of buffers for %s", counted(len(uses), "list"),
			counted(len(g.queues), "device")))
	}
	natives := make([]devmgr.Native, len(g.queues))
	// The error is kept from the enclosing calls of Do, each of which would put its own device's name to it.
	var failure error
	var enter func(i int)
	enter = func(i int) {
		if i < 0 {
			failure = f(natives)
			return
		}
		err := g.queues[i].Do(func(n devmgr.Native) error {
			natives[i] = n
			enter(i - 1)
			return nil
		}, uses[i]...)
		failure = errors.Join(failure, err)
	}
	enter(len(g.queues) - 1)
	return g.conclude(call, failure)
}

func (g *Group) device(i int) *devmgr.Device { return g.queues[i].Device() }

var errNilGroup = errclass.Invalidf("the group is nil, or was not made by New")

// check refuses a group with a queue that cannot be used.
func (g *Group) check() error {
	if g == nil || len(g.queues) == 0 {
		return errNilGroup
	}
	for i, q := range g.queues {
		if err := g.cores[i].Check(); err != nil {
			return fmt.Errorf("queue %q on %s: %w", q.Name(), q.Device(), err)
		}
	}
	return nil
}

// failHalfDone is for an error that may leave some devices with a result and others without, which fails them all.
// Closing a queue and freeing a buffer are no failure of a device, and are only reported.
func (g *Group) failHalfDone(err error) error {
	if err != nil && !errors.Is(err, devmgr.ErrClosed) && !errors.Is(err, devmgr.ErrFreed) {
		g.fail(err)
		g.tellRanks(g.cores[0].Stream().Failure())
	}
	return err
}

// atOnce calls f for every device, each on a goroutine of its own, and gives the first device's error.
func (g *Group) atOnce(f func(i int) error) error {
	errs := make([]error, len(g.queues))
	var running sync.WaitGroup
	for i := range g.queues {
		running.Go(func() { errs[i] = f(i) })
	}
	running.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// region names a call in the timeline. A capture runs nothing, so it has none.
func (g *Group) region(call builtin.Call) engine.Region {
	if g == nil || len(g.cores) == 0 || g.cores[0].IsStandIn() {
		return engine.Region{}
	}
	return g.cores[0].Device().Manager.Region(string(call))
}

// conclude gives the error that a call returns.
func (g *Group) conclude(call builtin.Call, err error) error { return wrap(call, g.spread(err)) }

// concludeCollective is conclude for a call that every rank makes. Its refusal takes the call's place in the order that
// the ranks compare, or else this rank's next call could be paired with this one of the others, and get their data.
func (g *Group) concludeCollective(call builtin.Call, err error) error {
	if err != nil && g != nil && g.world != nil && !g.cores[0].IsStandIn() {
		g.note(call, "(refused)")
	}
	return g.conclude(call, err)
}

// spread passes a queue's failure on to all the queues, as the waits that the call did not get to would have.
func (g *Group) spread(err error) error {
	if errors.Is(err, devmgr.ErrQueueFailed) {
		g.fail(err)
	}
	g.tellRanks(err)
	return err
}

func (g *Group) fail(cause error) {
	for _, q := range g.cores {
		q.Fail(cause)
	}
}

// counted gives a number and its noun, as in "1 part" or "2 parts".
func counted(n int, noun string) string { return english.Plural(n, noun, "") }

func wrap(call builtin.Call, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", call, err)
}
