package host

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

// partsPerWorker evens out parts that take unequal times.
const partsPerWorker = 4

// crew runs the parts of one launch at a time in parallel.
type crew struct {
	workers []*worker
	busy    sync.WaitGroup

	command *command
	cuts    [3]int // how many parts lie along each dimension
	taken   atomic.Int64
	fault   atomic.Pointer[string]
}

// worker is what one goroutine of a launch needs. It is kept so that a launch makes no garbage.
type worker struct {
	crew    *crew
	start   func()
	args    []backend.GoArg
	private []byte // values and local memory
}

func (c *crew) run(cmd *command) error {
	cores := runtime.GOMAXPROCS(0)
	c.command, c.cuts = cmd, cut(cmd.launch.groups, cores*partsPerWorker)
	c.taken.Store(0)
	count := min(cores, c.parts())
	for len(c.workers) < count {
		w := &worker{crew: c}
		w.start = w.work
		c.workers = append(c.workers, w)
	}
	// No kernel runs on the queue's own goroutine, which it could end with runtime.Goexit.
	c.busy.Add(count)
	for _, w := range c.workers[:count] {
		go w.start()
	}
	c.busy.Wait()
	if fault := c.fault.Load(); fault != nil {
		return failure(nil, cmd.name(), "%s", *fault)
	}
	return nil
}

// cut divides groups into about the wanted number of parts, last dimension first, so that rows stay whole.
func cut(groups [3]int, want int) (cuts [3]int) {
	for dim := 2; dim >= 0; dim-- {
		cuts[dim] = min(groups[dim], want)
		want = (want + cuts[dim] - 1) / cuts[dim]
	}
	return cuts
}

func (c *crew) parts() int { return c.cuts[0] * c.cuts[1] * c.cuts[2] }

func (c *crew) part(index int) backend.Part {
	l := &c.command.launch
	part := backend.Part{Group: l.group}
	for dim, cuts := range c.cuts {
		slot := index % cuts
		index /= cuts
		part.Lo[dim] = l.groups[dim] * slot / cuts * l.group[dim]
		part.Size[dim] = l.groups[dim]*l.group[dim] - l.surplus[dim]
		part.Hi[dim] = min(l.groups[dim]*(slot+1)/cuts*l.group[dim], part.Size[dim])
		// A Go kernel may work group by group, so it is told of groups that are small enough to be whole.
		for rest := l.surplus[dim]; rest != 0; {
			part.Group[dim], rest = rest, part.Group[dim]%rest
		}
	}
	return part
}

func (w *worker) work() {
	c, returned := w.crew, false
	defer c.busy.Done()
	defer func() {
		if !returned {
			fault := describeFault(recover())
			c.fault.CompareAndSwap(nil, &fault)
		}
	}()
	debug.SetPanicOnFault(true)
	for c.fault.Load() == nil {
		index := int(c.taken.Add(1)) - 1
		if index >= c.parts() {
			break
		}
		c.command.launch.kernel.run(c.part(index), w.arguments(c.command))
	}
	returned = true
}

// describeFault is called by a deferred function, while the stack still shows where the kernel stopped.
func describeFault(cause any) string {
	text := fmt.Sprintf("panic: %v", cause)
	if cause == nil {
		text = "it ended its goroutine"
	}
	var callers [32]uintptr
	const ownFrames = 3 // Callers, this function and the deferred one
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers[:])])
	for {
		frame, more := frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Sprintf("%s, at %s:%d", text, frame.File, frame.Line)
		}
		if !more {
			return text
		}
	}
}

// arguments lays out a part's arguments afresh, since the last part may have changed its copies.
func (w *worker) arguments(cmd *command) []backend.GoArg {
	const unit = backend.LocalAlignment
	need := int64(unit)
	for _, arg := range cmd.launch.args {
		if arg.kind != backend.ArgBuffer {
			need += arg.size + unit
		}
	}
	if int64(len(w.private)) < need {
		w.private = make([]byte, need)
	}
	free := w.private
	w.args = w.args[:0]
	for _, arg := range cmd.launch.args {
		pointer := arg.pointer
		if arg.kind != backend.ArgBuffer {
			free = free[-uintptr(unsafe.Pointer(&free[0]))%unit:]
			if arg.kind == backend.ArgValue {
				copy(free, cmd.values[arg.at:][:arg.size])
			}
			pointer, free = unsafe.Pointer(&free[0]), free[arg.size:]
		}
		w.args = append(w.args, backend.GoArg{Pointer: pointer, Size: arg.size})
	}
	return w.args
}
