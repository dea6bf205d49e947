package stream

import (
	"runtime"
	"syscall"
	"time"
)

// yield lets others run. A launcher may bind a rank to one core, which the driver's own threads then need too.
func yield() {
	runtime.Gosched()
	_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
}

// nap sleeps for about d. Go's own timers round a short sleep up to a millisecond when the process is idle.
func nap(d time.Duration) {
	length := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&length, nil) // waking early only means one more poll
}

func threadID() int64 { return int64(syscall.Gettid()) }
