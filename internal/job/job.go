// Package job joins a process to the other ranks of its parallel job, and sees that they stand or fall together.
//
// Every rank makes the same calls on a [Channel], in the same order. Each call is logged, with a hash of all the calls
// so far, and its messages bear that hash in their tag. So ranks that disagree never take each other's data: they
// stall. A call that stalls sends its latest entries to the ranks that it waits for, whose watchers compare them with
// their own logs. A difference, a failed queue or a rank that does not answer fails the job on every rank.
//
// Everything here is safe across goroutines, unless it says otherwise.
package job

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/internal/launcher"
	"github.com/gpuyard/gpuyard/internal/mpi"
	"github.com/gpuyard/gpuyard/timeline"
)

// Host is what a job needs of the manager that it serves.
type Host interface {
	// Pause comes between two polls of a wait that has lasted so long.
	Pause(waited time.Duration)
	// Failure is what has stuck to a queue that the job needs, or nil.
	Failure() error
	// Poll asks the drivers how those queues are doing, since a fault sticks only once somebody has asked.
	Poll()
	// FailAll makes the job's failure stick to every queue.
	FailAll(cause error)
	// Warn tells the user something that no call can return.
	Warn(message string)
	// Recording reports whether a timeline is being recorded, and Record adds a span of the host's time to it.
	Recording() bool
	Record(timeline.Span)
}

// Options are the keys of the configuration's mpi section.
type Options struct {
	Library string
	Timeout time.Duration
}

// Job is one rank's place in a job of several.
type Job struct {
	Rank, Ranks int

	host    Host
	session *mpi.Session
	comm    mpi.Comm
	root    *Channel // for the calls that open other channels, and for closing
	watcher *watcher

	failed  chan struct{} // closed once failure is set and every queue has it
	failure error
	refusal atomic.Pointer[string] // the last error that one of this rank's calls returned

	peers                          []peer // by rank
	messages, bytesOut, bytesTaken atomic.Int64

	mu       sync.Mutex // guards channels
	channels []*Channel
}

// abandoned keeps memory pinned for good, since MPI may still use it after a job has failed.
var abandoned sync.Map

func abandon(pins *runtime.Pinner) { abandoned.Store(pins, nil) }

// Join blocks until every rank has joined. It gives nil, and loads nothing, if the process is the only rank. The caller
// closes the job.
func Join(host Host, o Options) (*Job, error) {
	launch, err := launcher.DetectLaunch()
	if err != nil {
		return nil, err
	}
	if launch.Most == 1 {
		ranks := mpi.RunningRanks() // a launcher that is not known may have started the program
		if ranks <= 1 {
			return nil, nil
		}
		launch.Most = ranks
	}
	if o.Library != "" {
		launch.Libraries = []string{o.Library}
	}
	// Until MPI has started, a rank that is slow cannot be told from one that will never come.
	timeout := cmp.Or(o.Timeout, usualTimeout)
	waiting := time.AfterFunc(3*timeout, func() {
		host.Warn(fmt.Sprintf("group.World has waited %v for MPI to start; every rank must call it", 3*timeout))
	})
	defer waiting.Stop()
	session, err := mpi.Open(launch.Libraries...)
	if err != nil {
		return nil, err
	}
	comm, err := session.NewComm()
	if err != nil {
		return nil, err
	}
	if comm.Size < launch.Least || launch.Most != 0 && comm.Size > launch.Most {
		return nil, errors.Join(fmt.Errorf("%s started %d ranks, yet %s counts %d, so that library does not match the "+
			"launcher; name the right one in the key mpi.library, or give srun the right --mpi",
			launch.Launcher, launch.Least, session.Library, comm.Size), comm.Free(), session.Close())
	}
	j := &Job{
		Rank: comm.Rank, Ranks: comm.Size, host: host, session: session, comm: comm, failed: make(chan struct{}),
		peers: make([]peer, comm.Size),
	}
	j.root = &Channel{job: j}
	j.channels = []*Channel{j.root}
	j.watcher = startWatcher(j, timeout)
	return j, nil
}

// Traffic counts the messages that this rank's calls have sent, their bytes, and the bytes that they have received.
func (j *Job) Traffic() (messages, sent, received int64) {
	return j.messages.Load(), j.bytesOut.Load(), j.bytesTaken.Load()
}

// Failure is why the job has failed, or nil.
func (j *Job) Failure() error {
	select {
	case <-j.failed:
		return j.failure
	default:
		return nil
	}
}

// Fail tells the other ranks of an error of this one, and then fails every queue. It blocks for up to a second. It
// returns the job's failure, which may be an earlier one.
func (j *Job) Fail(cause error) error {
	select {
	case j.watcher.causes <- cause:
	case <-j.failed:
	case <-j.watcher.gone:
		return cmp.Or(j.Failure(), cause)
	}
	<-j.failed
	return j.failure
}

// NoteRefusal keeps an error that a call has returned. If the ranks turn out to disagree, it is the likely reason.
func (j *Job) NoteRefusal(err error) { j.refusal.Store(new(err.Error())) }

func (j *Job) allChannels() []*Channel {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.channels
}

// Close is for a rank whose queues have stopped. It blocks until every rank has closed after the same calls, or the job
// fails, and then returns the failure.
func (j *Job) Close() error {
	if err := j.host.Failure(); err != nil {
		_ = j.Fail(err) // it is returned below
	}
	_, err := j.comm.Arrived(j.Rank, noticeTag)
	if !errors.Is(err, mpi.ErrEnded) {
		err = j.agreeToClose()
	}
	j.watcher.stop()
	switch err = cmp.Or(j.Failure(), err); {
	case errors.Is(err, mpi.ErrEnded) && j.Failure() == nil:
		return nil // the program has ended its own MPI, after its last call of ours
	case err != nil:
		return err
	}
	return errors.Join(j.comm.Free(), j.session.Close())
}

const callClose = "Manager.Close"

func (j *Job) agreeToClose() error {
	var turns []*Turn
	for _, c := range j.allChannels() {
		turns = append(turns, c.Begin(Call{Name: callClose}, Blocking))
	}
	for _, t := range turns {
		if err := t.Barrier(); err != nil {
			return err
		}
	}
	// MPI must not end with a notice on its way. Once every rank has the receipts for its own, none is.
	j.watcher.fallSilent()
	// No notice can now find a rank that has died. But every rank is closing, so none has a reason to be late.
	late := time.AfterFunc(2*j.watcher.timeout, func() {
		_ = j.Fail(errors.New("another rank was killed or cut off as the job closed")) // the barrier returns it
	})
	defer late.Stop()
	return turns[0].Barrier()
}
