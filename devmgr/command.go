package devmgr

import (
	"context"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/timeline"
)

// operand is one buffer of a command.
type operand struct {
	rawBuffer
	write      bool
	withGuards bool // the view counts from the start of the first guard
	arg        int  // which argument of a launch it is
}

type operation uint8

const (
	opLaunch operation = iota
	opCopy
	opFill
	// The driver does these with a Go slice, and blocks meanwhile.
	opWrite
	opRead
	// The CPU does these on pinned memory, in their turn on the queue.
	opHostCopy
	opHostFill
)

func (op operation) onHost() bool { return op >= opHostCopy }

// command is one submission. Commands are recycled, so that making one needs no Go allocation.
type command struct {
	op       operation
	operands []operand // of a copy: the destination, then the source
	// ctx, unless it is nil, withdraws the command if it ends before the command's turn to be submitted.
	ctx context.Context
	// These are only labels.
	cause   timeline.Cause
	between timeline.Pair // of a copy

	kernel *Kernel
	launch backend.Launch
	launchPlan

	refs    [2]backend.Ref // where the operands lie; a launch keeps them in its arguments
	box     backend.Box
	pattern []byte
	host    []byte
}

var idleCommands = sync.Pool{New: func() any { return new(command) }}

// newCommand gives a command with no operands. Whoever it is submitted to recycles it.
func newCommand(op operation) *command {
	c := idleCommands.Get().(*command)
	c.op, c.cause, c.operands = op, timeline.CauseNone, c.operands[:0]
	return c
}

func (c *command) recycle() {
	if c.op == opLaunch && c.kernel.idle.CompareAndSwap(nil, c) {
		return
	}
	c.ctx, c.host = nil, nil
	idleCommands.Put(c)
}

// copyCommand is one hop: a copy by the driver, or by the CPU between two pinned buffers.
func copyCommand(dst, src rawBuffer, box backend.Box) *command {
	c := newCommand(opCopy)
	if dst.isPinned() && src.isPinned() {
		c.op = opHostCopy
	}
	c.box, c.between = box, timeline.Pair{}
	c.operands = append(c.operands,
		operand{rawBuffer: dst.part(0, box.Span(box.Dst))}, operand{rawBuffer: src.part(0, box.Span(box.Src))})
	return c
}

func (c *command) clone() *command {
	copied := *c
	copied.launchPlan = launchPlan{}
	copied.operands, copied.pattern = slices.Clone(c.operands), slices.Clone(c.pattern)
	copied.launch.Args, copied.launch.Values = slices.Clone(c.launch.Args), slices.Clone(c.launch.Values)
	return &copied
}

// locate notes where an operand lies, straight into what the driver will be given.
func (c *command) locate(i int, place *bufpool.Place) {
	o := &c.operands[i]
	if c.op == opLaunch {
		o.setRef(&c.launch.Args[o.arg].Ref, place)
		return
	}
	if o.setRef(&c.refs[i], place); o.withGuards {
		c.refs[i].Offset = o.offset()
	}
}

// issue hands the driver a command whose operands have been located.
func (c *command) issue(native *driver.Queue) error {
	switch c.op {
	case opLaunch:
		return native.Launch(&c.launch)
	case opCopy:
		return native.Copy(c.refs[0], c.refs[1], c.box)
	case opFill:
		return native.Fill(c.refs[0], c.operands[0].size, c.pattern)
	case opWrite:
		return native.Write(c.refs[0], c.host)
	default:
		return native.Read(c.host, c.refs[0])
	}
}

// hostWork is issue for a command that the CPU does. The function outlives the command.
func (c *command) hostWork() func() {
	dst := c.refs[0].Bytes(c.operands[0].size)
	if c.op == opHostFill {
		pattern := slices.Clone(c.pattern)
		return func() { repeat(dst, pattern) }
	}
	box, src := c.box, c.refs[1].Bytes(c.operands[1].size)
	return func() { box.CopyBytes(dst, src) }
}

// describe labels a located command for a timeline.
func (c *command) describe() timeline.Span {
	if c.op == opLaunch {
		return timeline.Span{Kind: timeline.KindKernel, Name: c.kernel.name}
	}
	s := timeline.Span{Kind: timeline.KindCopy, Cause: c.cause, Bytes: c.operands[0].size}
	if c.op == opCopy || c.op == opHostCopy {
		s.Bytes, s.Between = geometry.Volume(c.box), c.between
	}
	switch {
	case c.op == opHostCopy && c.cause == timeline.CauseStaging:
		s.Kind, s.Name = timeline.KindWait, "host copy"
	case c.op == opHostCopy:
		s.Name = "host copy"
	case c.op == opHostFill:
		s.Kind, s.Name = timeline.KindFill, "host fill"
	case c.op == opFill:
		s.Kind = timeline.KindFill
	case c.op == opRead || c.refs[0].Memory.Pinned:
		s.Kind = timeline.KindDownload
	case c.op == opWrite || c.refs[1].Memory.Pinned:
		s.Kind = timeline.KindUpload
	}
	if s.Name == "" {
		s.Name = s.Kind.String()
	}
	return s
}
