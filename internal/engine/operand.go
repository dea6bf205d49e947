package engine

import (
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/order"
)

// Operand is one buffer of a command. Its view is not empty.
type Operand struct {
	View
	Arg int // which argument of a launch it is; negative for the variables of the kernel's program
	// Access is what the command may do with the bytes, unless the view says less.
	Access order.Access

	staging    bool             // it is a chunk of a staged copy, and no buffer of the user's
	withGuards bool             // the view counts from the start of the first guard
	undiverted bool             // it is a loan's own, and so is not sent to the loan's copy
	box        *geometry.Extent // the bytes that are used, if not all of the view's
	hold       bufpool.Hold     // unless it is zero, the command is taken even if the buffer has been freed
}

// held gives an operand that stays usable if its buffer is freed. The caller releases its hold.
func held(v View) (o Operand, place bufpool.Place, err error) {
	o.View = v
	o.hold, place, err = v.handle.Hold()
	return o, place, err
}

func (o Operand) part(offset, size int64) Operand {
	o.View = o.Part(offset, size)
	return o
}

// lock takes the buffer's own lock, in one step with the check that it is not freed.
func (o *Operand) lock() (bufpool.Locked, error) {
	if o.hold != (bufpool.Hold{}) {
		return o.hold.Lock(), nil
	}
	return o.handle.Lock()
}

func (o *Operand) writes() bool { return o.Access&order.Write != 0 && o.at&readOnly == 0 }

// use is what the ordering is told of the operand.
func (o *Operand) use(command *string) order.Use {
	access, start := o.Access, o.Offset()
	if o.at&unordered != 0 {
		access = 0
	} else if o.at&readOnly != 0 {
		access &= order.Read
	} else if o.at&variable != 0 && access != 0 {
		access |= order.Write // so that even a read follows the launches, which may have written it
	}
	return order.Use{Start: start, End: start + o.size, Box: o.box, Access: access, Command: command}
}
