package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/mpi"
)

const (
	tick = 25 * time.Millisecond
	// noticeBytes holds any notice, however much of its text JSON has to escape.
	noticeBytes = 128 << 10
	// spreadPatience is how long a rank waits for the others to have heard of its failure.
	spreadPatience = time.Second
	usualTimeout   = 10 * time.Second
	// abortAfter is how long a program has to close its manager once the job has failed.
	abortAfter = 5 * time.Second
)

// watcher is the goroutine that sends and answers a rank's notices, whatever the program is doing. That another rank's
// watcher has taken a notice is that rank's sign of life.
type watcher struct {
	job     *Job
	timeout time.Duration

	causes   chan error
	stalls   chan stall
	silence  chan struct{} // closed to have it send no more notices
	silent   chan struct{} // closed once it has then delivered them all
	stopping chan struct{}
	gone     chan struct{}

	// These belong to the goroutine.
	latest   map[*Channel]seenStall
	outgoing []*delivery
	incoming *delivery
	inbox    []byte
}

type seenStall struct {
	stall
	at time.Duration
}

// delivery is a notice on its way.
type delivery struct {
	mpi.Request
	pins runtime.Pinner
	rank int
	// ticks have passed since any message to or from the rank was complete, when finished had been. A process that is
	// stopped does not tick, so a job that is suspended as a whole survives.
	ticks    int
	finished int64
}

func startWatcher(j *Job, timeout time.Duration) *watcher {
	w := &watcher{
		job: j, timeout: timeout, causes: make(chan error), stalls: make(chan stall, maxChannels*laneCount),
		silence: make(chan struct{}), silent: make(chan struct{}), stopping: make(chan struct{}),
		gone: make(chan struct{}), latest: map[*Channel]seenStall{}, inbox: make([]byte, noticeBytes),
	}
	go w.run()
	return w
}

// tell does not block. A stall that is dropped is told again.
func (w *watcher) tell(s stall) {
	select {
	case w.stalls <- s:
	default:
	}
}

// fallSilent blocks until the watcher's notices are delivered, or the job has failed. It sends no more.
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
	defer func() {
		for _, d := range append(w.outgoing, w.incoming) {
			if d != nil {
				abandon(&d.pins)
			}
		}
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	failure := w.watch(ticker.C)
	if failure == nil {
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
			_, _ = w.receive() // other ranks may have failed too, and wait for this one to hear of it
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
			if w.latest[s.channel] = (seenStall{s, backend.Now()}); silence != nil {
				cause = w.ask(s)
			}
		case <-ticks:
			var heard string
			if heard, cause = w.look(); heard != "" {
				return errors.New(heard)
			}
			if errors.Is(cause, mpi.ErrEnded) {
				cause = nil // that is an error only if the program goes on to make a call
			}
		}
		if cause != nil {
			return w.spread(fmt.Errorf("the job has failed on rank %d: %w", w.job.Rank, cause))
		}
		if silence == nil && silent != nil && len(w.outgoing) == 0 {
			close(silent)
			silent = nil
		}
	}
}

// ask sends a stall to each rank that it waits for, unless that rank has yet to take an earlier notice.
func (w *watcher) ask(s stall) error {
	n := w.job.noticeOf(s)
	for _, rank := range s.awaited {
		if !slices.ContainsFunc(w.outgoing, func(d *delivery) bool { return d.rank == rank && d.ticks != 0 }) {
			if err := w.send(n, rank); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) send(n notice, rank int) error {
	text, err := json.Marshal(n)
	d := &delivery{rank: rank, finished: w.job.finishedWith[rank].Load()}
	if err == nil {
		d.Request, err = w.job.comm.Post(mpi.Deliver, text, rank, noticeTag, &d.pins)
	}
	if err != nil {
		d.pins.Unpin()
		return fmt.Errorf("rank %d cannot be reached: %w", rank, err)
	}
	w.outgoing = append(w.outgoing, d)
	return nil
}

// look is a tick's work. It gives a failure that another rank has told of, or a cause that this one has found.
func (w *watcher) look() (heard string, cause error) {
	for {
		n, err := w.receive()
		if err != nil {
			return "", err
		}
		if n == nil {
			break
		}
		if n.Failure != "" {
			return n.Failure, nil
		}
		if err := w.job.compare(*n, w.presentStalls()); err != nil {
			return "", err
		}
	}
	if err := w.job.host.Failure(); err != nil {
		return "", err
	}
	return "", w.checkDeliveries()
}

func (w *watcher) presentStalls() (present []stall) {
	for s := range maps.Values(w.latest) {
		if backend.Now()-s.at < 2*noticeEvery {
			present = append(present, s.stall)
		}
	}
	return present
}

// receive gives nil if no whole notice has come. No receive is posted ahead, since the program may end MPI at any time.
func (w *watcher) receive() (*notice, error) {
	comm := &w.job.comm
	if w.incoming == nil {
		if arrived, err := comm.Arrived(mpi.AnyRank, noticeTag); !arrived {
			return nil, err
		}
		w.incoming = new(delivery)
		var err error
		if w.incoming.Request, err = comm.Post(mpi.Receive, w.inbox, mpi.AnyRank, noticeTag, &w.incoming.pins); err != nil {
			return nil, err
		}
	}
	if done, err := w.incoming.Done(); !done || err != nil {
		return nil, err
	}
	w.incoming.pins.Unpin()
	w.incoming = nil
	n := new(notice)
	return n, json.NewDecoder(bytes.NewReader(w.inbox)).Decode(n)
}

// checkDeliveries forgets the notices that have been taken. It is an error if one has not been for too long.
func (w *watcher) checkDeliveries() (cause error) {
	w.outgoing = slices.DeleteFunc(w.outgoing, func(d *delivery) bool {
		done, err := d.Done()
		if finished := w.job.finishedWith[d.rank].Load(); finished != d.finished {
			d.ticks, d.finished = 0, finished
		}
		switch d.ticks++; {
		case err != nil:
			abandon(&d.pins)
			cause = fmt.Errorf("rank %d cannot be reached: %w", d.rank, err)
		case done:
			d.pins.Unpin()
		case time.Duration(d.ticks)*tick > w.timeout:
			cause = fmt.Errorf("rank %d has given no sign of life for %v, so it was killed, stopped or cut off "+
				"(the key mpi.timeout sets that time)", d.rank, w.timeout)
		}
		return done
	})
	return cause
}

// spread tells every other rank of a failure, and returns it.
func (w *watcher) spread(failure error) error {
	n := notice{Rank: w.job.Rank, Failure: fmt.Sprintf("%.8000s", failure)}
	for rank := range w.job.Ranks {
		if rank != w.job.Rank {
			_ = w.send(n, rank) // the others must still be told
		}
	}
	for start := backend.Now(); len(w.outgoing) != 0 && backend.Now()-start < spreadPatience; {
		time.Sleep(time.Millisecond)
		_, _ = w.receive()
		_ = w.checkDeliveries()
	}
	return failure
}
