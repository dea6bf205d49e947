package engine

import (
	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
)

// EmptyPinned is an empty buffer like the zero View, but grows into pinned memory.
func EmptyPinned() View { return View{at: 1} }

// Resize gives a whole buffer of the queue's device another positive size without copying it, and ends v. If it gives
// the zero View, v is as it was. The caller has entered the queue's calls.
func (q *Queue) Resize(v View, size int64) (View, error) {
	d := q.Device()
	guard := d.Guard()
	if guard != 0 && d.Plan.Info.WholeHandles { // its size decides whether such a buffer has a first guard
		return View{}, nil
	}
	h, err := q.Front(v.IsPinned()).Resize(v.handle, size, func(to, from bufpool.Handle, lo, hi int64) error {
		if lo, hi = max(lo-guard, 0), min(hi-guard, v.size); lo >= hi {
			return nil
		}
		return q.Copy(Whole(to, size).Part(lo, hi-lo), Whole(from, v.size).Part(lo, hi-lo), backend.Linear(hi-lo))
	})
	if h.IsZero() {
		return View{}, err
	}
	return Whole(h, size), nil
}

// copyHostChunk is bufpool.Options.CopyChunk for a host device.
func copyHostChunk(to bufpool.Region, toOffset int64, from bufpool.Region, fromOffset, size int64) {
	bytes := func(r bufpool.Region, offset int64) []byte {
		return backend.Ref{Memory: r.(*region).memory, Base: offset, Size: size}.Bytes(size)
	}
	copy(bytes(to, toOffset), bytes(from, fromOffset))
}
