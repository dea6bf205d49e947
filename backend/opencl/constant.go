//go:build cgo && unix

package opencl

// #include "api.h"
import "C"

import (
	"cmp"
	"math/bits"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

// constantRoom is the constant memory that every device has, and all that NVIDIA's have.
const constantRoom = 64 << 10

// constantCopies is the buffers into which one queue copies the constant arguments of entries. NVIDIA's driver waits
// for the whole device to release even the smallest buffer, so those that fit constantRoom last as long as the context.
type constantCopies map[constantSlot]constantCopy

// constantSlot is which of a launch's constant arguments a buffer serves, and the power of two that is its size. All
// arguments beyond constantRoom have the size 0 here, and share a buffer that is replaced when their size changes.
type constantSlot struct {
	argument int
	size     int64
}

type constantCopy struct {
	handle C.cl_mem
	size   int64
}

// copyConstant puts the nth constant argument of a launch in a buffer of its own. The queue's order makes it safe to
// use the same one for the next launch.
func (q *queue) copyConstant(n int, arg *backend.Arg) (C.cl_mem, error) {
	c := q.context
	if q.constants == nil {
		q.constants = c.constants.take()
	}
	slot := constantSlot{argument: n}
	if arg.Size <= constantRoom {
		slot.size = 1 << bits.Len64(uint64(arg.Size-1))
	}
	to := q.constants[slot]
	if size := cmp.Or(slot.size, arg.Size); to.size != size {
		handle, err := c.createBuffer(0, size)
		if err != nil {
			return 0, err
		}
		if to.handle != 0 {
			_ = c.releaseBuffer(to.handle) // it fails only on a lost context, which the copy reports
		}
		to = constantCopy{handle, size}
		q.constants[slot] = to
	}
	return to.handle, q.copyToBuffer(to.handle, arg.Ref, arg.Size)
}

// spareConstants keeps the copies of closed queues for later ones.
type spareConstants struct {
	mu   sync.Mutex
	sets []constantCopies
}

func (s *spareConstants) take() constantCopies {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sets) == 0 {
		return constantCopies{}
	}
	set := s.sets[0]
	s.sets = s.sets[1:]
	return set
}

func (s *spareConstants) put(set constantCopies) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set != nil {
		s.sets = append(s.sets, set)
	}
}

// releaseConstants is for a context whose queues are closed.
func (c *context) releaseConstants() (err error) {
	for _, set := range c.constants.sets {
		for _, buffer := range set {
			err = cmp.Or(err, c.releaseBuffer(buffer.handle))
		}
	}
	return err
}
