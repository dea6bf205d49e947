//go:build cgo && linux

package main

// #include "cache.h"
import "C"

import (
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// Every call from a C thread into Go takes one lock that the whole process shares, so calls into Go cannot be made to
// scale. A device that is allocated from very quickly therefore gives each queue a cache on the C side, for a while.
// The pool counts the caches' blocks as live, so any other program is spared them and keeps exact figures.
const (
	// The caches open when burst allocations come within burstTime, and close after cacheTime.
	burst     = 1024
	burstTime = 4 * time.Millisecond
	cacheTime = time.Second

	// A cache holds this many bytes or this share of the pool's limit, in blocks of up to an eighth of that.
	maxCacheBytes = 128 << 20
	cacheShare    = 128
	cacheBlocks   = 8
)

// caches is the state of one device's caches. The device's lock guards it.
type caches struct {
	device C.int
	limit  int // of one cache's idle bytes; 0 if every allocation must be seen

	allocations int
	since       time.Time   // when the last burst's worth of them began
	closer      *time.Timer // nil while the caches are closed
	hits        int64       // of the caches that have closed
}

func newCaches(d *devmgr.Device, cfg config.Config) caches {
	c := caches{device: C.int(d.Info().Index)}
	if cfg.Pool.Log == "" && !cfg.Pool.Sites && !cfg.Debug {
		c.limit = int(min(maxCacheBytes, d.Stats().Device.Limit/cacheShare))
	}
	return c
}

// sizeFor notes an allocation, and gives the size to ask the pool for if a cache is to know the block, or else 0.
// A block that a graph may get must not be cached, so only a call that has found the queue uncaptured gets a size.
func (c *caches) sizeFor(bytes int, d *device, q *queue, n queueName) int {
	if c.allocations++; c.allocations%burst == 0 && c.closer == nil && c.limit != 0 {
		now := time.Now()
		if now.Sub(c.since) < burstTime {
			c.closer = time.AfterFunc(cacheTime, d.closeCaches)
		}
		c.since = now
	}
	if c.closer != nil && !n.hasCache {
		check := q.core.Stream().Native().CapturedInC()
		C.cache_open(c.device, n.inC(), C.capture_check{
			function: (*[0]byte)(check.Function), context: C.uintptr_t(check.Context), queue: C.uintptr_t(check.Queue),
		}, C.size_t(c.limit))
	}
	if c.closer == nil || !n.hasCache || bytes > c.limit/cacheBlocks {
		return 0
	}
	return int(C.cache_class_size(C.size_t(bytes)))
}

func (c *caches) add(n queueName, memory uintptr, size int) {
	if c.closer != nil {
		C.cache_add(c.device, n.inC(), C.uintptr_t(memory), C.size_t(size))
	}
}

// remove takes a block out of its cache's care. It reports false if the block is idle there, and so has been freed.
func (c *caches) remove(n queueName, memory uintptr) bool {
	return c.closer == nil || C.cache_remove(c.device, n.inC(), C.uintptr_t(memory)) != 0
}

// close gives the blocks that were idle, for the caller to free.
func (c *caches) close() (idle []uintptr) {
	if c.closer == nil {
		return nil
	}
	c.closer.Stop()
	c.closer = nil
	some := make([]C.uintptr_t, C.CACHE_BLOCKS)
	for {
		left := C.cache_close_one(c.device, &some[0])
		if left.closed == 0 {
			return idle
		}
		c.hits += int64(left.hits)
		for _, memory := range some[:left.idle] {
			idle = append(idle, uintptr(memory))
		}
	}
}
