package job

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/internal/mpi"
)

// stuckCheck is how often the job looks for a send that MPI does not return from.
const stuckCheck = 250 * time.Millisecond

// peer counts this rank's requests for another rank.
type peer struct {
	begun, posted atomic.Int64 // they differ while MPI is being given one
	finished      atomic.Int64 // of those of calls
}

// post is how every request reaches MPI.
func (j *Job) post(how mpi.Operation, data []byte, rank, tag int, pins *runtime.Pinner) (mpi.Request, error) {
	j.peers[rank].begun.Add(1)
	defer j.peers[rank].posted.Add(1)
	return j.comm.Post(how, data, rank, tag, pins)
}

// endIfStuck runs until stop is closed. An MPI on libfabric tries for ever to send to a rank that has died, inside a
// call that should not block. No error can be returned from there, and MPI_Abort could block too, so the process ends.
func (j *Job) endIfStuck(timeout time.Duration, stop <-chan struct{}) {
	ticker := time.NewTicker(stuckCheck)
	defer ticker.Stop()
	seen, checks := make([]int64, j.Ranks), make([]int, j.Ranks)
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		for rank := range j.peers {
			posted := j.peers[rank].posted.Load()
			if checks[rank]++; posted != seen[rank] || posted == j.peers[rank].begun.Load() {
				seen[rank], checks[rank] = posted, 0
			}
			if time.Duration(checks[rank])*stuckCheck > timeout {
				j.host.Warn(fmt.Sprintf("the job has failed on rank %d: %v", j.Rank, errSilent(rank, timeout)))
				os.Exit(1)
			}
		}
	}
}

func errSilent(rank int, timeout time.Duration) error {
	return fmt.Errorf("rank %d has given no sign of life for %v, so it was killed, stopped or cut off (the key "+
		"mpi.timeout sets that time)", rank, timeout)
}
