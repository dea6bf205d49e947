package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/mpi"
)

const (
	tick = 25 * time.Millisecond
	// spreadPatience is how long a rank waits for the others to have heard of its failure.
	spreadPatience = time.Second
	usualTimeout   = 10 * time.Second
	// abortAfter is how long a program has to close its manager once the job has failed.
	abortAfter = 5 * time.Second
)

// watcher is the goroutine that sends and answers a rank's notices, whatever the program is doing.
type watcher struct {
	job     *Job
	timeout time.Duration

	causes   chan error
	stalls   chan stall
	silence  chan struct{} // closed to have it send no more notices
	silent   chan struct{} // closed once they have then all been answered
	stopping chan struct{}
	gone     chan struct{}

	// These belong to the goroutine.
	latest  map[callID]seenStall
	mailbox *mailbox
}

type callID struct{ channel, number int }

type seenStall struct {
	stall
	at time.Duration
}

func startWatcher(j *Job, timeout time.Duration) *watcher {
	w := &watcher{
		job: j, timeout: timeout, causes: make(chan error), stalls: make(chan stall, maxChannels*laneCount),
		silence: make(chan struct{}), silent: make(chan struct{}), stopping: make(chan struct{}),
		gone: make(chan struct{}), latest: map[callID]seenStall{}, mailbox: newMailbox(j),
	}
	go w.run()
	go j.endIfStuck(timeout, w.gone)
	return w
}

// tell does not block. A stall that is dropped is told again.
func (w *watcher) tell(s stall) {
	select {
	case w.stalls <- s:
	default:
	}
}

// fallSilent blocks until the watcher's notices are answered, or the job has failed. It sends no more.
func (w *watcher) fallSilent() {
	close(w.silence)
	select {
	case <-w.silent:
	case <-w.job.failed:
	}
}

func (w *watcher) stop() {
	close(w.stopping)
	<-w.gone
}

func (w *watcher) run() {
	defer close(w.gone)
	defer w.mailbox.close()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	failure := w.watch(ticker.C)
	if failure == nil {
		w.mailbox.settle(spreadPatience)
		return
	}
	j := w.job
	j.failure = failure
	j.host.FailAll(failure)
	close(j.failed)
	for deadline := time.After(abortAfter); ; {
		select {
		case <-w.stopping:
			return
		case <-ticker.C:
			_, _ = w.mailbox.collect() // other ranks may have failed too, and wait for this one to hear of it
		case <-deadline:
			j.host.Warn(fmt.Sprintf("rank %d ends the job, since its manager is still open: %v", j.Rank, failure))
			j.session.Abort(1)
		}
	}
}

// watch returns the job's failure, once the other ranks have been told of it, or nil if it is stopped first.
func (w *watcher) watch(ticks <-chan time.Time) error {
	for silence, silent := w.silence, w.silent; ; {
		var cause error
		select {
		case <-w.stopping:
			return nil
		case <-silence:
			silence = nil
		case cause = <-w.causes:
		case s := <-w.stalls:
			if w.latest[callID{s.channel.index, s.number}] = (seenStall{s, backend.Now()}); silence != nil {
				cause = w.ask(s)
			}
		case <-ticks:
			var heard string
			if heard, cause = w.look(silence == nil); heard != "" {
				return errors.New(heard)
			}
			if errors.Is(cause, mpi.ErrEnded) {
				cause = nil // that is an error only if the program goes on to make a call
			}
		}
		if cause != nil {
			return w.spread(fmt.Errorf("the job has failed on rank %d: %w", w.job.Rank, cause))
		}
		if silence == nil && silent != nil && len(w.mailbox.unanswered) == 0 {
			close(silent)
			silent = nil
		}
	}
}

// ask sends a stall to each rank that it waits for, unless that rank has yet to answer a notice of an earlier tick.
func (w *watcher) ask(s stall) error {
	n := w.job.noticeOf(s)
	for _, rank := range slices.Compact(slices.Sorted(slices.Values(s.awaited))) {
		if owed := w.mailbox.unanswered[rank]; owed == nil || owed.ticks == 0 {
			if err := w.mailbox.send(n, rank); err != nil {
				return err
			}
		}
	}
	return nil
}

// look is a tick's work. It gives a failure that another rank has told of, or a cause that this one has found.
func (w *watcher) look(closing bool) (heard string, cause error) {
	notices, err := w.mailbox.collect()
	if len(notices) != 0 {
		w.job.host.Poll()
	}
	stalls := w.presentStalls()
	isNeeded := func(rank int) bool {
		return closing || slices.ContainsFunc(stalls, func(s stall) bool { return slices.Contains(s.awaited, rank) })
	}
	for _, n := range notices {
		if n.Failure != "" {
			return n.Failure, nil
		}
		cause = cmp.Or(cause, w.job.compare(n, stalls))
	}
	return "", cmp.Or(cause, err, w.job.host.Failure(), w.mailbox.countTick(w.timeout, isNeeded))
}

func (w *watcher) presentStalls() (present []stall) {
	for id, s := range w.latest {
		if backend.Now()-s.at < 2*noticeEvery {
			present = append(present, s.stall)
		} else {
			delete(w.latest, id)
		}
	}
	return present
}

// spread tells every other rank of a failure, and returns it.
func (w *watcher) spread(failure error) error {
	n := notice{Failure: fmt.Sprintf("%.8000s", failure)}
	for rank := range w.job.Ranks {
		if rank != w.job.Rank {
			_ = w.mailbox.send(n, rank) // the others must still be told
		}
	}
	w.mailbox.settle(spreadPatience)
	return failure
}
