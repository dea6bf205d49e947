//go:build cgo && unix

package opencl

// #include "api.h"
import "C"

import (
	"cmp"

	"github.com/gpuyard/gpuyard/backend"
)

// constantCopy is a queue's buffer for one constant argument of an entry.
type constantCopy struct {
	handle C.cl_mem
	size   int64
}

// constantRoom is the constant memory that every device has.
const constantRoom = 64 << 10

// copyConstant puts the nth constant argument of a launch in a buffer of its own. The queue's order makes it safe to
// use the same one for the next launch.
func (q *queue) copyConstant(n int, arg *backend.Arg) (C.cl_mem, error) {
	for len(q.constants) <= n {
		q.constants = append(q.constants, constantCopy{})
	}
	to := &q.constants[n]
	if to.size < arg.Size || to.size > max(arg.Size, constantRoom) {
		handle, err := q.context.createBuffer(0, arg.Size)
		if err != nil {
			return 0, err
		}
		old := *to
		if *to = (constantCopy{handle, arg.Size}); old.handle != 0 {
			_ = q.context.releaseBuffer(old.handle) // it fails only on a lost context, which the copy reports
		}
	}
	return to.handle, q.copyToBuffer(to.handle, arg.Ref, arg.Size)
}

func (q *queue) releaseConstants() (err error) {
	for _, c := range q.constants {
		if c.handle != 0 {
			err = cmp.Or(err, q.context.releaseBuffer(c.handle))
		}
	}
	return err
}
