// Package race finds uses of the same bytes on two queues that nothing orders. It goes by what the program asked for,
// not by how the device happened to run, so it finds the same races every time. A queue is known by its clock.
package race

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// maxHistory bounds the waits remembered for a queue. An older event is taken to know more than it did, which can
// hide a race but not invent one.
const maxHistory = 4096

// Checker is safe across goroutines. The methods that only tell it something do nothing on a nil Checker.
type Checker struct {
	// mu guards all the fields. No other lock is taken under it, and it is not held while a command is submitted.
	mu      sync.Mutex
	host    predecessors // what any goroutine has waited for
	history map[*progress.Clock][]epoch
	buffers map[bufpool.Handle][]pastAccess
}

// predecessors is, for each queue, the last submission known to come first.
type predecessors map[*progress.Clock]uint64

// epoch is what a queue's submissions come after, from seq on.
type epoch struct {
	seq   uint64
	after predecessors
}

// Access is one command's use of part of a buffer.
type Access struct {
	Handle bufpool.Handle
	Extent geometry.Extent
	Write  bool
}

// Command is one call of the program. Its names are turned into text only to report a race.
type Command struct {
	Accesses    []Access
	Queue, Site fmt.Stringer

	// The checker's lock guards this: the command's last submission, or until that is known, the one expected.
	at progress.Mark
}

type pastAccess struct {
	Access
	by *Command
}

// New makes a checker that knows of no queue.
func New() *Checker {
	return &Checker{
		host: predecessors{}, history: map[*progress.Clock][]epoch{}, buffers: map[bufpool.Handle][]pastAccess{},
	}
}

func (c *Checker) before(m progress.Mark) predecessors {
	history := c.history[m.Clock]
	i := sort.Search(len(history), func(i int) bool { return history[i].seq > m.Seq })
	if i == 0 && len(history) < maxHistory {
		return nil
	}
	return history[max(i-1, 0)].after
}

// learn adds m to p, with all that m comes after.
func (c *Checker) learn(p predecessors, m progress.Mark) {
	p[m.Clock] = max(p[m.Clock], m.Seq)
	for clock, seq := range c.before(m) {
		p[clock] = max(p[clock], seq)
	}
}

// forgetStopped drops the queues that are closed, which can race with nothing.
func (p predecessors) forgetStopped() {
	maps.DeleteFunc(p, func(clock *progress.Clock, _ uint64) bool { return clock.Stopped() })
}

// Ordered notes that the submission wait, and so every later one on its queue, comes after awaited.
func (c *Checker) Ordered(wait, awaited progress.Mark) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := epoch{wait.Seq, predecessors{}}
	history := c.history[wait.Clock]
	if n := len(history); n != 0 {
		// Goroutines that share a queue may report their waits out of order.
		now.seq = max(now.seq, history[n-1].seq)
		maps.Copy(now.after, history[n-1].after)
	}
	c.learn(now.after, awaited)
	now.after.forgetStopped()
	history = append(history, now)
	c.history[wait.Clock] = history[max(0, len(history)-maxHistory):]
}

// Completed notes that the host has seen m complete, so that all later work comes after it.
func (c *Checker) Completed(m progress.Mark) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learn(c.host, m)
}

// Closed is Completed for the last submission of a queue whose clock has stopped, and forgets the queue.
func (c *Checker) Closed(last progress.Mark) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learn(c.host, last)
	c.host.forgetStopped()
	delete(c.history, last.Clock)
}

// BufferIdle notes that the host has waited for all the work on a buffer.
func (c *Checker) BufferIdle(handle bufpool.Handle) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.buffers[handle] {
		c.learn(c.host, a.by.at)
	}
}

// ForgetIfFreed drops what is known of a buffer, unless it is live.
func (c *Checker) ForgetIfFreed(handle bufpool.Handle) {
	if c == nil {
		return
	}
	if _, err := handle.Place(); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.buffers, handle)
	}
}

// Check calls submit, unless the command races with an earlier one. Latest gives the last submission of its queue.
func (c *Checker) Check(command *Command, latest func() progress.Mark, submit func() error) error {
	next := latest()
	next.Seq++
	if err := c.admit(command, next); err != nil {
		return err
	}
	err := submit()
	last := latest()

	c.mu.Lock()
	defer c.mu.Unlock()
	// Waits that the pool added may have taken the number that was expected.
	if command.at = last; err == nil {
		return nil
	}
	for _, a := range command.Accesses {
		left := slices.DeleteFunc(c.buffers[a.Handle], func(old pastAccess) bool { return old.by == command })
		if c.buffers[a.Handle] = left; len(left) == 0 {
			delete(c.buffers, a.Handle)
		}
	}
	return err
}

func (c *Checker) admit(command *Command, next progress.Mark) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	command.at = next
	after := c.before(next)
	for _, a := range command.Accesses {
		for _, old := range c.buffers[a.Handle] {
			at := old.by.at
			unordered := at.Clock != next.Clock && after[at.Clock] < at.Seq && !c.isOver(at)
			if unordered && (old.Write || a.Write) && old.Extent.Overlaps(a.Extent) {
				return fmt.Errorf("%w: this %s at %s touches the same bytes as the %s at %s on %s; "+
					"order them with After, or Record and Wait",
					errclass.ErrUnordered, a.verb(), command.Site, old.verb(), old.by.Site, old.by.Queue)
			}
		}
	}
	for _, a := range command.Accesses {
		c.buffers[a.Handle] = append(slices.DeleteFunc(c.buffers[a.Handle], func(old pastAccess) bool {
			replaced := old.by.at.Clock == next.Clock && old.Extent == a.Extent && (a.Write || !old.Write)
			return replaced || c.isOver(old.by.at)
		}), pastAccess{a, command})
	}
	return nil
}

// isOver reports whether all future work comes after m.
func (c *Checker) isOver(m progress.Mark) bool { return c.host[m.Clock] >= m.Seq || m.Clock.Stopped() }

// StoppedQueues counts the closed queues that the checker keeps from being collected.
func (c *Checker) StoppedQueues() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, clock := range slices.AppendSeq(slices.Collect(maps.Keys(c.host)), maps.Keys(c.history)) {
		if clock.Stopped() {
			n++
		}
	}
	return n
}

func (a Access) verb() string {
	if a.Write {
		return "write"
	}
	return "read"
}
