package job

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/internal/mpi"
)

// noticeBytes holds any notice, however much of its text JSON has to escape.
const noticeBytes = 128 << 10

// mailbox carries a watcher's notices. Each is answered by a receipt, which is the other rank's sign of life. It
// belongs to the watcher's goroutine.
type mailbox struct {
	job        *Job
	unanswered map[int]*silence // by rank
	outgoing   []*letter
	incoming   *letter
	inbox      []byte
}

// letter is a notice on its way.
type letter struct {
	mpi.Request
	pins runtime.Pinner
}

// silence is how long a rank has owed some receipts. It is counted in ticks, and a process that is stopped does not
// tick, so a job that is suspended as a whole survives.
type silence struct {
	receipts, ticks int
	finished        int64 // the job's messages with that rank, when the count began
}

func newMailbox(j *Job) *mailbox {
	return &mailbox{job: j, unanswered: map[int]*silence{}, inbox: make([]byte, noticeBytes)}
}

func (m *mailbox) send(n notice, rank int) error {
	n.Rank = m.job.Rank
	text, err := json.Marshal(n)
	l := new(letter)
	if err == nil {
		l.Request, err = m.job.post(mpi.Send, text, rank, noticeTag, &l.pins)
	}
	if err != nil {
		l.pins.Unpin()
		return fmt.Errorf("rank %d cannot be reached: %w", rank, err)
	}
	m.outgoing = append(m.outgoing, l)
	if !n.IsReceipt {
		if m.unanswered[rank] == nil {
			m.unanswered[rank] = new(silence)
		}
		m.unanswered[rank].receipts++
	}
	return nil
}

// collect answers the notices that have come, and gives them. It forgets those of its own that have gone.
func (m *mailbox) collect() (notices []notice, err error) {
	for {
		n, err := m.receive()
		switch {
		case err != nil:
			return notices, err
		case n == nil:
			m.forgetSent()
			return notices, nil
		case !n.IsReceipt:
			notices = append(notices, *n)
			if err := m.send(notice{IsReceipt: true}, n.Rank); err != nil {
				return notices, err
			}
		case m.unanswered[n.Rank].receipts > 1:
			m.unanswered[n.Rank].receipts--
		default:
			delete(m.unanswered, n.Rank)
		}
	}
}

// receive gives nil if no whole notice has come. No receive is posted ahead, since the program may end MPI at any time.
func (m *mailbox) receive() (*notice, error) {
	comm := &m.job.comm
	if m.incoming == nil {
		sender, err := comm.Sender(noticeTag)
		if sender == mpi.NoRank {
			return nil, err
		}
		m.incoming = new(letter)
		m.incoming.Request, err = comm.Post(mpi.Receive, m.inbox, sender, noticeTag, &m.incoming.pins)
		if err != nil {
			return nil, err
		}
	}
	if done, err := m.incoming.Done(); !done || err != nil {
		return nil, err
	}
	m.incoming.pins.Unpin()
	m.incoming = nil
	n := new(notice)
	return n, json.NewDecoder(bytes.NewReader(m.inbox)).Decode(n)
}

// forgetSent leaves a notice that could not be sent to the silence that follows, which names the rank.
func (m *mailbox) forgetSent() {
	m.outgoing = slices.DeleteFunc(m.outgoing, func(l *letter) bool {
		done, err := l.Done()
		if err != nil {
			abandon(&l.pins)
		} else if done {
			l.pins.Unpin()
		}
		return done
	})
}

// countTick is an error if a rank has owed a receipt for too long, and none of the job's messages with it has ended
// since.
func (m *mailbox) countTick(timeout time.Duration, isNeeded func(rank int) bool) error {
	for rank, s := range m.unanswered {
		if !isNeeded(rank) {
			continue // it may have ended its own MPI, after its last message
		}
		if finished := m.job.peers[rank].finished.Load(); finished != s.finished {
			s.ticks, s.finished = 0, finished
		}
		if s.ticks++; time.Duration(s.ticks)*tick > timeout {
			return errSilent(rank, timeout)
		}
	}
	return nil
}

// settle goes on collecting for a while, until its own notices have gone and have been answered.
func (m *mailbox) settle(patience time.Duration) {
	for start := time.Now(); len(m.unanswered)+len(m.outgoing) != 0 && time.Since(start) < patience; {
		time.Sleep(time.Millisecond)
		if _, err := m.collect(); err != nil {
			return
		}
	}
}

func (m *mailbox) close() {
	for _, l := range append(m.outgoing, m.incoming) {
		if l != nil {
			abandon(&l.pins)
		}
	}
}
