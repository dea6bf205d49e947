package launcher

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// board is a notice board for the processes of a node. A notice is a read lock on one byte of the directory /dev/shm,
// which MPI's ranks share even from within containers, at an offset that is a hash of the notice. So nothing is ever
// written or left behind, and the system takes a process's notices down when it ends, however it ends.
type board struct{ directory *os.File }

// processBoard is never closed, since that would take its notices down.
var processBoard = sync.OnceValues(openBoard)

func openBoard() (*board, error) {
	directory, err := os.Open("/dev/shm")
	return &board{directory}, err
}

func (b *board) post(job string, rank int, notice string) error {
	lock := lockFor(unix.F_RDLCK, job, rank, notice)
	return os.NewSyscallError("locking /dev/shm", unix.FcntlFlock(b.directory.Fd(), unix.F_OFD_SETLK, lock))
}

// has reports whether a notice was posted through another board, by asking whether its byte could be locked to write.
func (b *board) has(job string, rank int, notice string) bool {
	lock := lockFor(unix.F_WRLCK, job, rank, notice)
	return unix.FcntlFlock(b.directory.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}

func lockFor(kind int16, job string, rank int, notice string) *unix.Flock_t {
	hash := sha256.Sum256(fmt.Appendln(nil, "gpuyard", job, rank, notice))
	return &unix.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(hash[:]) >> 2), Len: 1}
}
