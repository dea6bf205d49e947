package bufpool

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A waiter looks at a latch latchSpins times, then yields between looks latchYields times, and then sleeps.
	latchSpins  = 64
	latchYields = 256
	latchSleep  = 50 * time.Microsecond
)

// latch is a lock for work that is short and never blocks. Nobody is woken, so on amd64 releasing it is a plain store.
// A mutex needs a locked instruction there, and those are most of the time of a warm Alloc or Free.
type latch struct{ state uint32 }

func (l *latch) TryLock() bool { return atomic.CompareAndSwapUint32(&l.state, 0, 1) }

func (l *latch) Unlock() { storeRelease(&l.state, 0) }

func (l *latch) Lock() {
	if !l.TryLock() {
		l.lockLater()
	}
}

func (l *latch) lockLater() {
	for tries := 0; atomic.LoadUint32(&l.state) != 0 || !l.TryLock(); tries++ {
		backOff(tries)
	}
}

func backOff(tries int) {
	switch {
	case tries < latchSpins:
		pause()
	case tries < latchSpins+latchYields:
		runtime.Gosched()
	default:
		time.Sleep(latchSleep)
	}
}
