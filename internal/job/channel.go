package job

import (
	"fmt"
	"slices"
	"sync"
)

// Call is what must be the same on every rank at one place in a channel's order.
type Call struct {
	Name   string
	Detail string // such as the layout of an array
	Count  int    // of elements, unless it is 0
}

func (c Call) String() string {
	text := c.Name
	if c.Count != 0 {
		text += fmt.Sprintf(" of %d", c.Count)
	}
	if c.Detail != "" {
		text += " " + c.Detail
	}
	return text
}

// after is FNV-1a, carried on from the hash of the earlier calls.
func (c Call) after(hash uint64) uint64 {
	const prime = 0x100000001b3
	for _, text := range [...]string{c.Name, c.Detail} {
		for i := range len(text) {
			hash = (hash ^ uint64(text[i])) * prime
		}
	}
	hash = (hash ^ uint64(c.Count)) * prime
	return hash ^ hash>>32
}

// Lane tells apart the calls of a channel that may run at the same time. Those of one lane run one by one, in order.
type Lane int

// The lanes.
const (
	Queued   Lane = iota // on a group's first queue
	Beside               // on the queue for exchanges that run beside it
	Blocking             // on the caller's goroutine
	laneCount
)

const (
	noticeTag   = 0
	maxChannels = 32
	// keptCalls is how many finished calls a log keeps, for a rank that is behind to be compared with.
	keptCalls = 4096
)

// Channel is an order of calls. Different channels of a job may be used side by side.
type Channel struct {
	job   *Job
	index int
	name  string
	// blocking is held for the whole of a call in that lane.
	blocking sync.Mutex

	mu         sync.Mutex // guards the fields below
	log        []entry
	forgotten  int // the calls before the first in the log
	unfinished int // turns on queues that have begun and not ended
	lastEnded  int // the number of the latest that has
}

type entry struct {
	call Call
	hash uint64 // of this call and all before it
}

// Open makes a channel on every rank, and blocks until all have called it. Each passes a count, and gets them all.
func (j *Job) Open(call Call, count int) (c *Channel, counts []int, err error) {
	err = j.root.Block(call, func(t *Turn) (err error) {
		if counts, err = t.Gather(count); err != nil {
			return err
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		if len(j.channels) == maxChannels {
			return fmt.Errorf("a manager can have worlds for at most %d queues", maxChannels-1)
		}
		c = &Channel{job: j, index: len(j.channels), name: call.Detail}
		j.channels = append(j.channels, c)
		return nil
	})
	return c, counts, err
}

// Job is the job that the channel belongs to.
func (c *Channel) Job() *Job { return c.job }

// Note logs a call that sends no message.
func (c *Channel) Note(call Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logLocked(call)
}

// Begin logs a call, and gives the turn in which its messages can be sent later. It does not block.
func (c *Channel) Begin(call Call, lane Lane) *Turn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lane != Blocking {
		c.unfinished++
	}
	hash := c.logLocked(call)
	const lanes = maxChannels * int(laneCount)
	hashes := uint64(c.job.comm.MaxTag / lanes)
	tag := noticeTag + 1 + int(hash%hashes)*lanes + c.index*int(laneCount) + int(lane)
	return &Turn{job: c.job, channel: c, name: call.Name, number: c.forgotten + len(c.log) - 1, tag: tag}
}

// Block is a whole call on the caller's goroutine.
func (c *Channel) Block(call Call, f func(*Turn) error) error {
	c.blocking.Lock()
	defer c.blocking.Unlock()
	return f(c.Begin(call, Blocking))
}

// End follows the last message of a turn on a queue. Blocking turns overtake those, and so say nothing of what has run.
func (t *Turn) End() {
	c := t.channel
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unfinished, c.lastEnded = c.unfinished-1, t.number
}

func (c *Channel) logLocked(call Call) (hash uint64) {
	finished := len(c.log)
	if c.unfinished != 0 {
		finished = c.lastEnded - c.forgotten
	}
	if finished > 2*keptCalls {
		c.log, c.forgotten = slices.Delete(c.log, 0, keptCalls), c.forgotten+keptCalls
	}
	if len(c.log) != 0 {
		hash = c.log[len(c.log)-1].hash
	}
	c.log = append(c.log, entry{call, call.after(hash)})
	return c.log[len(c.log)-1].hash
}

// count is how many calls have been logged.
func (c *Channel) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.forgotten + len(c.log)
}

// entries gives those of the calls from lo up to hi that the log has, and the number of the first.
func (c *Channel) entries(lo, hi int) (first int, found []entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lo, hi = max(lo, c.forgotten), min(hi, c.forgotten+len(c.log))
	if lo >= hi {
		return lo, nil
	}
	return lo, slices.Clone(c.log[lo-c.forgotten : hi-c.forgotten])
}
