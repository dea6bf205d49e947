package devmgr

import (
	"fmt"
	"sync"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

type localMemory int

// LocalMemory is the argument for a `local` pointer parameter: so many bytes for each group. After the last argument
// of a native CUDA kernel, it is the dynamic shared memory.
func LocalMemory(bytes int) any { return localMemory(bytes) }

// Launch runs a kernel of the queue's device over a grid, while the caller goes on. Each argument is a Buffer, a
// LocalMemory or a value with no pointers, and is refused if the kernel would misread it: the error shows the Go type
// that matches. Values are copied before Launch returns.
func (q *Queue) Launch(k *Kernel, g Grid, args ...any) error {
	if err := q.core().CheckCommand(); err != nil {
		return q.wrap("Launch", err)
	}
	if k == nil || k.device == nil {
		return q.wrap("Launch", invalid("the kernel is nil"))
	}
	if err := q.launch(k, &g, args); err != nil {
		return q.wrap("Launch", fmt.Errorf("kernel %s: %w", k.Name(), err))
	}
	return nil
}

func (q *Queue) launch(k *Kernel, g *Grid, args []any) error {
	if k.device != q.device {
		return errclass.Invalidf("it was built for %s; build it for each device", k.device)
	}
	c := k.takeCommand()
	defer k.keepCommand(c)
	if !c.resolved || c.grid != g.grid {
		if err := c.setGrid(&g.grid); err != nil {
			return err
		}
	}
	if err := c.setArguments(args); err != nil {
		return err
	}
	if !c.hasWork {
		return c.checkOperands()
	}
	if c.Launch.Cooperative {
		if err := k.checkResident(&c.Launch); err != nil {
			return err
		}
	}
	return q.core().Submit(&c.Command)
}

// command is a launch, and what was worked out from its grid and its arguments' types. Each kernel keeps its last,
// since a program launches many kernels in turn but each in much the same way.
type command struct {
	engine.Command
	kernel            *Kernel
	grid              geometry.Grid
	resolved, hasWork bool
	slots             []argumentSlot // empty if the arguments have not been laid out
}

// spareCommands is for the goroutines that launch a kernel while its own command is in use.
var spareCommands = sync.Pool{New: func() any { return new(command) }}

func (k *Kernel) takeCommand() *command {
	c := k.idle.Swap(nil)
	if c == nil {
		c = spareCommands.Get().(*command)
		c.Launch.Kernel, c.resolved, c.slots = k.native, false, c.slots[:0]
	}
	if c.kernel != k { // the names that package ops gives one kernel share its command
		c.kernel, c.Name = k, &k.core().Name
	}
	return c
}

func (k *Kernel) keepCommand(c *command) {
	if !k.idle.CompareAndSwap(nil, c) {
		spareCommands.Put(c)
	}
}

func (c *command) setGrid(g *geometry.Grid) (err error) {
	k := c.kernel
	c.hasWork, err = g.Resolve(&k.device.core().Plan.Info, &k.info, &c.Launch)
	c.grid, c.resolved = *g, err == nil
	if err == nil && c.hasWork && g.IsCramped(&k.info, &c.Launch) && !k.warned.Swap(true) {
		k.device.manager.warn(fmt.Sprintf("kernel %s works in groups, and the range %v divides only into groups of "+
			"%v, which is slow; give the range a Group, if the kernel checks its own bounds",
			k.Name(), g.Items, c.Launch.Group))
	}
	return err
}

// checkOperands refuses freed buffers in a launch that has no work, and so is never submitted.
func (c *command) checkOperands() error {
	for _, o := range c.Operands {
		if err := o.Handle().Check(); err != nil {
			return err
		}
	}
	return nil
}
