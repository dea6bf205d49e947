//go:build cgo && unix

package opencl

// #include "api.h"
// #include "turns.h"
import "C"

import (
	"hash/maphash"
	"slices"
)

var turnSeed = maphash.MakeSeed()

// turnName is what turns.c knows a kernel by. Two kernels that share one only take turns that they need not.
func turnName(kernel string) C.uint64_t { return C.uint64_t(maphash.String(turnSeed, kernel)) }

// inTurn runs f while none of the program's kernels with a required group is running. Asking PoCL for a binary loads
// those as a launch on an empty grid would.
func (p *program) inTurn(f func() error) error {
	if !p.context.device.takesTurns {
		return f()
	}
	names, err := p.kernelNames()
	if err != nil {
		return err
	}
	slices.Sort(names) // all who take several turns take them in one order
	for _, name := range names {
		k, err := p.Kernel(name)
		if err != nil {
			return err
		}
		if k.Info().RequiredGroup != [3]int{} {
			r := C.take_turn(p.context.handle, turnName(name))
			if err := check("clCreateUserEvent", r.status); err != nil {
				return err
			}
			defer C.end_turn(r.handle)
		}
	}
	return f()
}
