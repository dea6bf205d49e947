//go:build cgo && linux

package cuda

/*
#cgo nocallback wait_for_count
#include "call.h"

static result wait_for_count(command c, CUdeviceptr counter, uint32_t count) {
	BEGIN(c);
	r.value = TRY(cuStreamWaitValue32_v2, stream, counter, count, CU_STREAM_WAIT_VALUE_GEQ);
	END(c);
	return r;
}
*/
import "C"

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

const (
	counterSpacing = 64 // a cache line each
	counterBlock   = 1024 * counterSpacing
)

// counter is a word of pinned memory that the host raises and the device watches.
type counter struct {
	host    *atomic.Uint32
	address C.CUdeviceptr
}

// gate numbers a queue's gates. The nth holds the stream until n have been opened, by a comparison that survives
// wrapping round. Opening one needs no driver, so it works whatever state the driver is in.
type gate struct {
	made   atomic.Uint32
	opened counter
}

func (q *queue) Gate() error {
	r := C.wait_for_count(q.next(), q.gate.opened.address, C.uint32_t(q.gate.made.Load()+1))
	err := checkCommand(r)
	if queued := r.value != 0; !queued && errors.Is(err, backend.ErrRefused) {
		return err
	}
	q.gate.made.Add(1)
	if r.code == 0 {
		return nil
	}
	failure := newError(r)
	failure.Class = nil // the gate may be shut, so this is no refusal
	return failure
}

func (q *queue) OpenGate() error {
	for {
		opened := q.gate.opened.host.Load()
		if opened == q.gate.made.Load() {
			return refused("opening a gate", "no gate is shut")
		}
		if q.gate.opened.host.CompareAndSwap(opened, opened+1) {
			return nil
		}
	}
}

// gateStore keeps a context's counters. Queues share blocks, because allocating or freeing pinned memory is slow and
// may wait for the whole device.
type gateStore struct {
	mu     sync.Mutex
	blocks []*backend.Memory
	free   []counter
}

// grow adds a block. The caller holds mu, or is opening the context.
func (s *gateStore) grow(c *context) error {
	block, err := c.AllocPinned(counterBlock)
	if err != nil {
		return err
	}
	s.blocks = append(s.blocks, block)
	for at := uintptr(0); at < counterBlock; at += counterSpacing {
		host := (*atomic.Uint32)(unsafe.Add(block.Pointer, at))
		s.free = append(s.free, counter{host, C.CUdeviceptr(block.Handle + at)})
	}
	return nil
}

func (s *gateStore) take(c *context) (counter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.free) == 0 {
		if err := s.grow(c); err != nil {
			return counter{}, err
		}
	}
	taken := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	taken.host.Store(0)
	return taken, nil
}

func (s *gateStore) put(unused counter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, unused)
}

func (s *gateStore) close(c *context) (err error) {
	for _, block := range s.blocks {
		err = cmp.Or(err, c.Free(block))
	}
	s.blocks, s.free = nil, nil
	return err
}
