package devmgr

import (
	"fmt"

	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

type localMemory int

// LocalMemory is the argument for a `local` pointer parameter: so many bytes for each group. After the last argument
// of a native CUDA kernel, it is the dynamic shared memory.
func LocalMemory(bytes int) any { return localMemory(bytes) }

// Launch runs a kernel of the queue's device over a grid, while the caller goes on. Each argument is a Buffer, a
// LocalMemory or a value with no pointers, and is checked against the kernel's parameter for kind and size. Values
// are copied before Launch returns.
func (q *Queue) Launch(k *Kernel, g Grid, args ...any) error {
	if err := q.usable(); err != nil {
		return q.wrap("Launch", err)
	}
	if k == nil || k.device == nil {
		return q.wrap("Launch", invalid("the kernel is nil"))
	}
	if err := q.launch(k, &g, args); err != nil {
		return q.wrap("Launch", fmt.Errorf("kernel %s: %w", k.name, err))
	}
	return nil
}

func (q *Queue) launch(k *Kernel, g *Grid, args []any) error {
	if k.device != q.device {
		return errclass.Invalidf("it was built for %s; build it for each device", k.device)
	}
	c := k.newCommand()
	var err error
	if !c.resolved || c.grid != g.grid {
		err = c.setGrid(&g.grid)
	}
	if err == nil {
		err = c.setArguments(args)
	}
	if c.launch.Cooperative && c.hasWork && err == nil {
		err = k.checkResident(&c.launch)
	}
	if err != nil || !c.hasWork {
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

// launchPlan is what a launch works out from its grid and its arguments' types. Each kernel keeps its last command,
// and so its last plan, since a program launches many kernels in turn but each in much the same way.
type launchPlan struct {
	grid              geometry.Grid
	resolved, hasWork bool
	slots             []argumentSlot // empty if the arguments have not been laid out
}

// newCommand gives a launch of k. It is another than k's own only while that is in use.
func (k *Kernel) newCommand() *command {
	c := k.idle.Swap(nil)
	if c == nil {
		c = newCommand(opLaunch)
		c.kernel, c.launch.Kernel, c.resolved, c.slots = k, k.native, false, c.slots[:0]
	}
	return c
}

func (c *command) setGrid(g *geometry.Grid) (err error) {
	k := c.kernel
	c.hasWork, err = g.Resolve(&k.device.plan.Info, &k.info, &c.launch)
	c.grid, c.resolved = *g, err == nil
	return err
}
