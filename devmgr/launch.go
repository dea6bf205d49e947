package devmgr

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize/english"

	"github.com/gpuyard/gpuyard/backend"
)

type localMemory int

// LocalMemory is the argument for a `local` pointer parameter: so many bytes for each group. After the last argument
// of a native CUDA kernel, it is the dynamic shared memory.
func LocalMemory(bytes int) any { return localMemory(bytes) }

// Launch runs a kernel of the queue's device over a grid, while the caller goes on. Each argument is a Buffer, a
// LocalMemory or a value with no pointers, and is checked against the kernel's parameter for kind and size. Values
// are copied before Launch returns.
func (q *Queue) Launch(k *Kernel, g Grid, args ...any) error {
	err := q.usable()
	switch {
	case err != nil:
	case k == nil || k.device == nil:
		err = invalid("the kernel is nil")
	default:
		if err = q.launch(k, &g, args); err != nil {
			err = fmt.Errorf("kernel %s: %w", k.name, err)
		}
	}
	return q.wrap("Launch", err)
}

func (q *Queue) launch(k *Kernel, g *Grid, args []any) error {
	if k.device != q.device {
		return invalid(fmt.Sprintf("it was built for %s; build it for each device", k.device))
	}
	c := newCommand(opLaunch)
	c.kernel, c.launch.Kernel = k, k.native
	hasWork, err := g.grid.Resolve(&k.device.plan.Info, &k.info, &c.launch)
	if err == nil {
		err = c.bind(args)
	}
	if c.launch.Cooperative && hasWork && err == nil {
		err = k.checkResident(&c.launch)
	}
	if err != nil || !hasWork {
		for i := 0; i < len(c.operands) && err == nil; i++ {
			err = c.operands[i].checkLive(q.device.manager)
		}
		c.recycle()
		return err
	}
	if q.checksRaces() {
		return q.checked(accessesOf(c.operands), func() error { return q.sink.submit(c) })
	}
	return q.sink.submit(c)
}

// words is how Go lays out an empty interface. Type assertions cannot name every Buffer[T], and calling a method would
// move each argument to the heap. Contents points at the value only for types that are not themselves pointers.
type words struct{ identity, contents unsafe.Pointer }

func wordsOf(arg *any) *words { return (*words)(unsafe.Pointer(arg)) }

// bind turns the arguments into the launch's.
func (c *command) bind(args []any) error {
	k, l := c.kernel, &c.launch
	l.Values, l.Shared = l.Values[:0], 0
	if n := len(args); k.cudaNative && n != 0 {
		if shared, ok := args[n-1].(localMemory); ok {
			args, l.Shared = args[:n-1], int64(shared)
		}
	}
	if k.known && len(args) != len(k.params) {
		return invalid(fmt.Sprintf("it takes %s and was given %d",
			english.Plural(len(k.params), "argument", ""), len(args)))
	}
	local := l.Shared
	l.Args = slices.Grow(l.Args[:0], len(args))[:len(args)]
	for i := range args {
		if err := c.bindOne(i, &args[i]); err != nil {
			return fmt.Errorf("%s: %w", k.describeParam(i), err)
		}
		if l.Args[i].Kind == backend.ArgLocal {
			local += l.Args[i].Size
		}
	}
	if room := k.device.info.LocalMemory - k.info.LocalMemory; l.Shared < 0 || local != 0 && local > room {
		return invalid(fmt.Sprintf("it is given %d bytes of local memory, and a group has room for %d", local, room))
	}
	return nil
}

func (c *command) bindOne(i int, arg *any) error {
	k, l := c.kernel, &c.launch
	p := &k.anyParam
	if k.known {
		p = &k.params[i]
	}
	t, err := p.accept(arg)
	if err != nil {
		return err
	}
	bound := &l.Args[i]
	bound.Kind, bound.Ref = t.kind, backend.Ref{}
	switch t.kind {
	case backend.ArgBuffer:
		w := *(*rawBuffer)(wordsOf(arg).contents)
		if err := k.judge(w).checkArgument(w); err != nil {
			return err
		}
		if bound.Size = w.size; w.size != 0 {
			if w.view > 1 && p.Vector != 0 {
				if err := k.device.checkVectors(w, p.Vector); err != nil {
					return err
				}
			}
			o := c.addOperand(w)
			// Where nothing tells whether a kernel writes, the debug setting must not cry wolf.
			o.arg, o.write = i, p.Kind != 0 && !p.Const
		}
	case backend.ArgLocal:
		bytes := int64(*(*localMemory)(wordsOf(arg).contents))
		if bytes < 0 || bytes > k.device.info.LocalMemory || k.cudaNative {
			return invalid(fmt.Sprintf("LocalMemory(%d) must be 0 to %d bytes, and comes last for a native CUDA kernel",
				bytes, k.device.info.LocalMemory))
		}
		bound.Size = max(bytes, 1) // drivers refuse 0
	default:
		bound.At, bound.Size = len(l.Values), int64(t.size)
		padded := (t.size + 7) &^ 7
		l.Values = slices.Grow(l.Values, padded)[:bound.At+padded]
		copy(l.Values[bound.At:], unsafe.Slice((*byte)(wordsOf(arg).contents), t.size))
	}
	return nil
}

// checkArgument refuses a buffer that the device's kernels cannot address.
func (d *Device) checkArgument(w rawBuffer) error {
	if w.size == 0 {
		return w.checkLive(d.manager)
	}
	if w.view == 0 && w.handle.Pool() == d.memory {
		return nil
	}
	if err := w.check(d.manager); err != nil {
		return err
	}
	switch owner := w.device(); {
	case w.isPinned() && (!d.plan.Info.Unified || !d.driver.SharesEvents(owner.driver)):
		return invalid("this device's kernels cannot address that pinned buffer; copy it to device memory")
	case !w.isPinned() && owner != d:
		return invalid(fmt.Sprintf("the buffer is on %s; copy it to this device", owner))
	}
	return nil
}

// checkVectors refuses a view that would have a kernel load vectors of this size from a misaligned address, which
// crashes the process on a CPU and ruins the context on a GPU.
func (d *Device) checkVectors(w rawBuffer, size int) error {
	alignment := int64(size & -size)
	if !d.plan.Info.OpaqueMemory {
		alignment = min(alignment, 16) // CUDA has no wider load that needs more
	}
	if w.offset()%alignment != 0 {
		return invalid(fmt.Sprintf("the view starts %d bytes into its buffer, and these vectors must lie at multiples "+
			"of %d; take a pointer to scalars instead", w.offset(), alignment))
	}
	return nil
}
