package devmgr

import (
	"cmp"

	"github.com/gpuyard/gpuyard/internal/engine"
)

// Batch calls f once, and may hold back the queue's commands meanwhile, to submit them together. On CUDA that is
// several times quicker for a step of many small kernels. Wrap the whole step, and change nothing in it: values,
// ranges, buffers and the commands themselves may differ each time.
//
// A batch changes no result and forbids nothing. A call that needs what is held, such as Download or another queue's
// After, submits it first, whichever goroutine makes that call. Whatever f has submitted still runs if it fails or
// panics. Batch returns f's error as it is, and does not wait for the work.
func (q *Queue) Batch(f func() error) error {
	if err := q.core().Check(); err != nil {
		return q.wrap("Batch", err)
	}
	if f == nil {
		return q.wrap("Batch", invalid("the function is nil"))
	}
	fErr, err := engine.Batch([]*engine.Queue{q.core()}, f)
	return cmp.Or(fErr, q.wrap("Batch", err))
}
