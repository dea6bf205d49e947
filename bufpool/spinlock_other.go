//go:build !amd64 || race

package bufpool

import "sync/atomic"

func storeRelease(word *uint32, value uint32) { atomic.StoreUint32(word, value) }

func pause() {}
