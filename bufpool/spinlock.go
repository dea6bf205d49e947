package bufpool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A waiter looks at the lock lockSpins times, then yields between looks lockYields times, and then sleeps.
	lockSpins  = 64
	lockYields = 256
	lockSleep  = 50 * time.Microsecond
)

// spinLock wakes nobody, so on amd64 releasing it is a plain store. A mutex needs a locked instruction there, and those
// are most of the time of a warm Alloc or Free. Lock is only for work that takes constant time. Longer work goes
// between lockLong and unlockLong, and those who wait for it sleep as they would on a mutex.
type spinLock struct {
	state uint32
	long  sync.RWMutex
}

func (l *spinLock) TryLock() bool { return atomic.CompareAndSwapUint32(&l.state, 0, 1) }

func (l *spinLock) Unlock() { storeRelease(&l.state, 0) }

func (l *spinLock) Lock() {
	if !l.TryLock() {
		l.wait(true)
	}
}

func (l *spinLock) lockLong() {
	l.long.Lock()
	l.wait(false)
}

func (l *spinLock) unlockLong() {
	l.Unlock()
	l.long.Unlock()
}

// wait takes the lock.
func (l *spinLock) wait(othersMayBeLong bool) {
	for tries := 0; atomic.LoadUint32(&l.state) != 0 || !l.TryLock(); tries++ {
		switch {
		case tries < lockSpins:
			pause()
		case othersMayBeLong:
			l.long.RLock()
			defer l.long.RUnlock()
			othersMayBeLong = false
		case tries < lockSpins+lockYields:
			runtime.Gosched()
		default:
			time.Sleep(lockSleep)
		}
	}
}
