//go:build !linux

package stream

import (
	"runtime"
	"time"
)

func yield() { runtime.Gosched() }

func nap(d time.Duration) { time.Sleep(d) }

// threadID is never needed here, since only CUDA has a stream lend its thread.
func threadID() int64 { return 0 }
