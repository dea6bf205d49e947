package devmgr

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize/english"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/order"
)

// words is how Go lays out an empty interface. Type assertions cannot name every Buffer[T], and calling a method would
// move each argument to the heap. Contents points at the value only for types that are not themselves pointers.
type words struct{ identity, contents unsafe.Pointer }

func wordsOf(arg *any) *words { return (*words)(unsafe.Pointer(arg)) }

// someLocalMemory lends its type, where keeping that of an argument would move the argument to the heap.
var someLocalMemory = LocalMemory(0)

// argumentSlot is what an argument's type has settled.
type argumentSlot struct {
	identity unsafe.Pointer  // of the type
	kind     backend.ArgKind // 0 for a native CUDA kernel's dynamic shared memory
	access   order.Access    // what the kernel may do with the buffer
	vector   int             // the size of the vectors that the buffer must be aligned for, or 0
}

// layOut checks the arguments' number and types against the kernel's parameters, and gives each its place.
func (c *command) layOut(args []any) error {
	k, l := c.kernel, &c.Launch
	// The command has no layout until this one is whole.
	slots, params, size := c.slots[:0], args, 0
	c.slots, l.Args, l.Shared = slots, l.Args[:0], 0
	if n := len(args); k.cudaNative && n != 0 {
		if _, shared := args[n-1].(localMemory); shared {
			params = args[:n-1]
		}
	}
	if k.known && len(params) != len(k.params) {
		return errclass.Invalidf("it takes %s and was given %d",
			english.Plural(len(k.params), "argument", ""), len(params))
	}
	for i := range params {
		p := &k.anyParam
		if k.known {
			p = &k.params[i]
		}
		t, err := p.accept(&params[i])
		if err != nil {
			return fmt.Errorf("%s: %w", k.describeParam(i), err)
		}
		arg := backend.Arg{Kind: t.kind}
		if t.kind == backend.ArgValue {
			arg.At, arg.Size = size, int64(t.size)
			size += (t.size + 7) &^ 7
		}
		access := order.Read | order.Write
		if p.Const {
			access = order.Read
		}
		slots = append(slots, argumentSlot{t.identity, t.kind, access, p.vectorSize()})
		l.Args = append(l.Args, arg)
	}
	if len(params) != len(args) {
		slots = append(slots, argumentSlot{identity: wordsOf(&someLocalMemory).identity})
	}
	c.Operands = slices.Grow(c.Operands[:0], len(params)+1)
	c.slots, l.Values = slots, slices.Grow(l.Values[:0], size)[:size]
	return nil
}

// isLaidOutFor reports whether the arguments have the types that the command last had.
func (c *command) isLaidOutFor(args []any) bool {
	if len(args) != len(c.slots) {
		return false
	}
	for i := range args {
		if wordsOf(&args[i]).identity != c.slots[i].identity {
			return false
		}
	}
	return len(args) != 0
}

// setArguments turns the arguments into the launch's.
func (c *command) setArguments(args []any) error {
	if !c.isLaidOutFor(args) {
		if err := c.layOut(args); err != nil {
			return err
		}
	}
	k, pool, hasLocal := c.kernel, c.kernel.device.core().Memory, false
	slots, bound, operands := c.slots[:len(args)], c.Launch.Args, c.Operands[:cap(c.Operands)]
	used := 0
	for i := range slots {
		slot, contents := &slots[i], wordsOf(&args[i]).contents
		if slot.kind == backend.ArgValue {
			setValue(unsafe.Pointer(&c.Launch.Values[bound[i].At]), contents, bound[i].Size)
			continue
		} else if slot.kind != backend.ArgBuffer {
			hasLocal = true
			continue
		}
		b := (*engine.View)(contents)
		// Most are buffers of the device's own pool, or views of them that need no alignment.
		if b.Size() == 0 || !b.IsWhole() && slot.vector != 0 || b.Handle().Pool() != pool {
			if err := k.checkBuffer(i, *b, slot.vector); err != nil {
				return err
			}
		}
		if bound[i].Size = b.Size(); b.Size() == 0 {
			bound[i].Ref = backend.Ref{}
			continue
		}
		o := &operands[used]
		o.View, o.Arg, o.Access = *b, i, slot.access
		used++
	}
	// Launches only read the variables as far as the ordering knows, so that they may still run side by side.
	if k.variables.Size() != 0 {
		operands[used] = engine.Operand{View: k.variables, Arg: -1, Access: order.Read}
		used++
	}
	if c.Operands = operands[:used]; hasLocal {
		return c.setLocalMemory(args)
	}
	return nil
}

// setValue spares the usual scalars a call.
func setValue(to, value unsafe.Pointer, size int64) {
	switch size {
	case 4:
		*(*[4]byte)(to) = *(*[4]byte)(value)
	case 8:
		*(*[8]byte)(to) = *(*[8]byte)(value)
	default:
		copy(unsafe.Slice((*byte)(to), size), unsafe.Slice((*byte)(value), size))
	}
}

func (c *command) setLocalMemory(args []any) error {
	k, l := c.kernel, &c.Launch
	most, total := k.device.info.LocalMemory, int64(0)
	for i, slot := range c.slots {
		given, isLocal := args[i].(localMemory)
		switch bytes := int64(given); {
		case !isLocal:
		case slot.kind == 0:
			l.Shared = bytes
			total += bytes
		case bytes < 0 || bytes > most || k.cudaNative:
			return fmt.Errorf("%s: %w", k.describeParam(i), errclass.Invalidf(
				"LocalMemory(%d) must be 0 to %d bytes, and comes last for a native CUDA kernel", bytes, most))
		default:
			l.Args[i].Size = max(bytes, 1) // drivers refuse 0
			total += l.Args[i].Size
		}
	}
	if room := most - k.info.LocalMemory; l.Shared < 0 || total != 0 && total > room {
		return errclass.Invalidf("it is given %d bytes of local memory, and a group has room for %d", total, room)
	}
	return nil
}

// checkBuffer refuses a buffer that the kernel cannot take as argument i, which points to vectors of that size or to
// scalars.
func (k *Kernel) checkBuffer(i int, b engine.View, vector int) error {
	judge := k.device.core()
	if k.core().WholeContext && b.Size() != 0 && b.Device().Driver.SharesMemory(judge.Driver) {
		judge = b.Device()
	}
	err := judge.CheckArgument(b)
	if err == nil && b.Size() != 0 && vector != 0 {
		err = k.device.checkVectors(b, vector)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", k.describeParam(i), err)
	}
	return nil
}

// checkVectors refuses a view that would have a kernel load vectors of this size from a misaligned address, which
// crashes the process on a CPU and ruins the context on a GPU.
func (d *Device) checkVectors(w engine.View, size int) error {
	alignment := int64(size & -size)
	if !d.core().Plan.Info.OpaqueMemory {
		alignment = min(alignment, 16) // CUDA has no wider load that needs more
	}
	if w.Offset()%alignment != 0 {
		return errclass.Invalidf("the view starts %d bytes into its buffer, and these vectors must lie at multiples "+
			"of %d; take a pointer to scalars instead", w.Offset(), alignment)
	}
	return nil
}
