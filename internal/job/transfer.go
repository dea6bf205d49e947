package job

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/mpi"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	// pieceBytes is the most that one of MPI's messages holds. Its counts are 32-bit, and the end of each piece is a
	// sign of life on a slow link.
	pieceBytes = 16 << 20
	// A call that has waited for firstNotice tells the ranks that it waits for, and again after each noticeEvery.
	firstNotice = 250 * time.Millisecond
	noticeEvery = time.Second
)

// Turn is one call's time on a channel. One goroutine at a time may use it. Its methods block, and their errors are
// the job's failure.
type Turn struct {
	job         *Job
	channel     *Channel
	name        string
	number, tag int
}

// Job is the job that the turn belongs to.
func (t *Turn) Job() *Job { return t.job }

// Message is bytes for another rank, or room for bytes from one. It may be empty.
type Message struct {
	Rank  int
	Bytes []byte
}

// transfer is the requests of one Transfer.
type transfer struct {
	*Turn
	pins     runtime.Pinner
	requests []request
	room     [4]request
}

type request struct {
	mpi.Request
	rank int
	how  mpi.Operation
}

// Transfer sends and receives messages. The two ranks of a pair list theirs in the same order, with the same lengths.
func (t *Turn) Transfer(sends, receives []Message) error {
	if err := t.job.Failure(); err != nil || len(sends)+len(receives) == 0 {
		return err
	}
	x := &transfer{Turn: t}
	x.requests = x.room[:0]
	var err error
	if t.job.host.Recording() {
		err = x.runRecorded(sends, receives)
	} else if err = x.post(mpi.Receive, receives); err == nil {
		if err = x.post(mpi.Send, sends); err == nil {
			err = x.finish()
		}
	}
	if err == nil {
		x.pins.Unpin()
		return nil
	}
	for i := range x.requests {
		if r := &x.requests[i]; r.how == mpi.Receive {
			_ = r.Cancel() // the first error matters more
		}
	}
	abandon(&x.pins)
	return t.job.Fail(fmt.Errorf("%s: %w", t.name, err))
}

// runRecorded puts off receiving until every message has begun to arrive. Only so can the time in which another rank
// was not ready be told from the time that MPI took.
func (x *transfer) runRecorded(sends, receives []Message) error {
	if err := x.post(mpi.Send, sends); err != nil {
		return err
	}
	start, late, missing := backend.Now(), 0, slices.Clone(receives)
	err := x.wait(func(awaited []int) ([]int, error) {
		for ; len(missing) != 0; missing = missing[1:] {
			if arrived, err := x.job.comm.Arrived(missing[0].Rank, x.tag); !arrived {
				late = missing[0].Rank + 1
				return append(awaited, missing[0].Rank), err
			}
		}
		return awaited, nil
	})
	if err != nil {
		return err
	}
	ready := backend.Now()
	if late != 0 {
		x.job.host.Record(timeline.Span{
			Name: fmt.Sprintf("%s waits for rank %d", x.name, late-1), Cause: timeline.CauseRank, Start: start,
			End: ready,
		})
	}
	if err = x.post(mpi.Receive, receives); err == nil {
		err = x.finish()
	}
	x.job.host.Record(timeline.Span{
		Name: x.name + " is in MPI", Cause: timeline.CauseMPI, Start: ready, End: backend.Now(),
	})
	return err
}

func (x *transfer) post(how mpi.Operation, messages []Message) error {
	for _, m := range messages {
		for at := 0; at == 0 || at < len(m.Bytes); at += pieceBytes {
			posted, err := x.job.post(how, m.Bytes[at:min(at+pieceBytes, len(m.Bytes))], m.Rank, x.tag, &x.pins)
			if err != nil {
				return fmt.Errorf("with rank %d: %w", m.Rank, err)
			}
			x.requests = append(x.requests, request{posted, m.Rank, how})
		}
		if how == mpi.Receive {
			x.job.bytesTaken.Add(int64(len(m.Bytes)))
		} else {
			x.job.messages.Add(1)
			x.job.bytesOut.Add(int64(len(m.Bytes)))
		}
	}
	return nil
}

// finish waits for the requests.
func (x *transfer) finish() error {
	return x.wait(func(awaited []int) (_ []int, failure error) {
		x.requests = slices.DeleteFunc(x.requests, func(r request) bool {
			done, err := r.Done()
			if err != nil {
				failure = fmt.Errorf("with rank %d: %w", r.rank, err)
			}
			if done {
				x.job.peers[r.rank].finished.Add(1)
			} else {
				awaited = append(awaited, r.rank)
			}
			return done
		})
		return awaited, failure
	})
}

// wait calls poll until that appends no rank to wait for.
func (x *transfer) wait(poll func(awaited []int) ([]int, error)) (err error) {
	var awaited []int
	for start, noticeAt := backend.Now(), firstNotice; ; {
		if awaited, err = poll(awaited[:0]); err != nil || len(awaited) == 0 {
			return err
		}
		if err := x.job.Failure(); err != nil {
			return err
		}
		waited := backend.Now() - start
		if waited > noticeAt {
			noticeAt = waited + noticeEvery
			x.job.watcher.tell(stall{x.channel, x.number, slices.Clone(awaited), start})
		}
		x.job.host.Pause(waited)
	}
}
