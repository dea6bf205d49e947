package job

import (
	"fmt"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

const (
	// toldCalls is how many of its latest calls a rank that has stalled tells of.
	toldCalls = 32
	// deadlockAfter is how long two ranks may each wait for a call that the other has not made, on different channels.
	deadlockAfter = 4 * time.Second
)

// stall is a call that has waited for some ranks since a time.
type stall struct {
	channel *Channel
	number  int
	awaited []int
	since   time.Duration
}

// notice is what one rank's watcher tells another's: that the job has failed, of a stall, or that a notice has come.
type notice struct {
	Rank      int
	Failure   string
	IsReceipt bool

	Channel int
	First   int // the number of the first of Calls; the last is the one that has stalled
	Calls   []toldCall
	Counts  []int // of the calls on each channel
	Waited  time.Duration
	Refusal string
}

type toldCall struct {
	Text string
	Hash uint64
}

func (j *Job) noticeOf(s stall) notice {
	first, entries := s.channel.entries(s.number+1-toldCalls, s.number+1)
	n := notice{Channel: s.channel.index, First: first, Waited: backend.Now() - s.since}
	for _, e := range entries {
		n.Calls = append(n.Calls, toldCall{fmt.Sprintf("%.400s", e.call), e.hash})
	}
	for _, c := range j.allChannels() {
		n.Counts = append(n.Counts, c.count())
	}
	n.Refusal = j.describeRefusal()
	return n
}

func (j *Job) describeRefusal() string {
	if text := j.refusal.Load(); text != nil {
		return fmt.Sprintf("; the last error on rank %d was: %.1000s", j.Rank, *text)
	}
	return ""
}

func errClosedEarly(closer, other int, call, refusal string) error {
	return fmt.Errorf("rank %d called %s, perhaps after an error that its own output shows, where rank %d called %s%s",
		closer, callClose, other, call, refusal)
}

// compare is an error if another rank's notice shows that its calls are not this rank's. Own has this rank's present
// stalls.
func (j *Job) compare(n notice, own []stall) error {
	channels := j.allChannels()
	if n.Channel >= len(channels) || len(n.Calls) == 0 {
		return nil
	}
	c, stalled := channels[n.Channel], n.First+len(n.Calls)-1
	disagree := func(format string, args ...any) error {
		return fmt.Errorf("every rank must make the same calls in the same order, yet %s%s%s",
			fmt.Sprintf(format, args...), n.Refusal, j.describeRefusal())
	}
	first, entries := c.entries(n.First, stalled+1)
	for i, mine := range entries {
		switch theirs, text := n.Calls[first+i-n.First], fmt.Sprintf("%.400s", mine.call); {
		case theirs.Hash == mine.hash:
		case theirs.Text == callClose && text != callClose:
			return errClosedEarly(n.Rank, j.Rank, text, n.Refusal)
		case text == callClose && theirs.Text != callClose:
			return errClosedEarly(j.Rank, n.Rank, theirs.Text, j.describeRefusal())
		case theirs.Text == text:
			return disagree("rank %d and rank %d differed before call %d, which is %s", n.Rank, j.Rank, first+i+1, text)
		default:
			return disagree("call %d is %s on rank %d, and %s on rank %d", first+i+1, theirs.Text, n.Rank, text, j.Rank)
		}
	}
	awaited := n.Calls[len(n.Calls)-1].Text
	if n.Waited < deadlockAfter {
		return nil
	}
	if stalled < first {
		return disagree("rank %d waits in %s for rank %d, which is thousands of calls further on", n.Rank, awaited,
			j.Rank)
	}
	for _, s := range own {
		theyLack := s.channel.index >= len(n.Counts) || s.number >= n.Counts[s.channel.index]
		_, mine := s.channel.entries(s.number, s.number+1)
		if theyLack && stalled >= c.count() && backend.Now()-s.since >= deadlockAfter && len(mine) != 0 {
			return disagree("rank %d waits in %s %s, and rank %d in %s %s, and neither has made the other's call",
				n.Rank, awaited, c.name, j.Rank, mine[0].call, s.channel.name)
		}
	}
	return nil
}
