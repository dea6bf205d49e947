package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/timeline"
)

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
	opHostCall
	// opReplay is all the commands of a graph, on one queue.
	opReplay
	// These give the driver nothing. They come before and after work that uses their operands but cannot name them
	// itself: another library's, or a graph's on several queues.
	opBefore
	opAfter
	// opEnqueue is another library's call, whose launches a batch holds back.
	opEnqueue
)

// operationNames is what timelines and errors call the commands that have no name of their own.
var operationNames = [...]string{
	opCopy: "copy", opFill: "fill", opWrite: "upload", opRead: "download", opHostCopy: "host copy",
	opHostFill: "host fill", opReplay: "replay",
}

func (op operation) onHost() bool { return op >= opHostCopy && op <= opHostCall }

// Kernel is what the engine knows of a kernel. It never changes.
type Kernel struct {
	Name string
	// WholeContext lets one of gpuyard's own kernels take the buffers of every device that shares its context, as the
	// parts of a split device do.
	WholeContext bool
}

// Command is one submission. Other packages make only launches, by setting the exported fields. Nothing keeps a
// command once it has been submitted, so its maker can use it again and need make no Go allocation.
type Command struct {
	Name     *string   // the text never changes
	Operands []Operand // of a copy: the destination, then the source
	Launch   backend.Launch

	op operation
	// ctx, unless it is nil, withdraws the command if it ends before the command's turn to be submitted.
	ctx context.Context
	// These are only labels.
	cause   timeline.Cause
	between timeline.Pair

	refs     [2]backend.Ref     // where the operands lie; a launch keeps that in its arguments
	extents  [2]geometry.Extent // the operands' boxes
	box      backend.Box        // a single row, unless the command is a copy
	pattern  []byte
	host     []byte    // of opWrite or opRead
	hostWork func()    // of a graph's command that the CPU does
	graph    *Graph    // of opReplay
	call     *hostCall // of opHostCall
}

var idleCommands = sync.Pool{New: func() any { return new(Command) }}

// newCommand gives a command that moves a box of bytes. The caller recycles it.
func newCommand(op operation, box backend.Box, operands ...Operand) *Command {
	c := idleCommands.Get().(*Command)
	c.op, c.Name, c.box, c.Operands = op, &operationNames[op], box, append(c.Operands[:0], operands...)
	return c
}

func (c *Command) recycle() {
	c.ctx, c.host, c.cause, c.between = nil, nil, timeline.CauseNone, timeline.Pair{}
	clear(c.Operands)
	idleCommands.Put(c)
}

// submitOnce submits a command from newCommand, and recycles it.
func submitOnce(s sink, c *Command) error {
	defer c.recycle()
	return s.submit(c)
}

// copyCommand is one hop: a copy by the driver, or by the CPU between two pinned buffers. The box starts where each
// operand does.
func copyCommand(dst, src Operand, box backend.Box) *Command {
	op := opCopy
	if dst.IsPinned() && src.IsPinned() {
		op = opHostCopy
	}
	dst.Access, src.Access = order.Write, order.Read
	c := newCommand(op, box, dst.part(0, box.Span(box.Dst)), src.part(0, box.Span(box.Src)))
	for i, pitch := range [...]backend.Pitch{box.Dst, box.Src} {
		if o := &c.Operands[i]; o.size != geometry.Volume(box) {
			c.extents[i] = geometry.ExtentOf(o.Offset(), box, pitch)
			o.box = &c.extents[i]
		}
	}
	return c
}

// fillCommand is a fill by the driver, with a pattern that it takes, or of pinned memory by the CPU.
func fillCommand(dst Operand, pattern []byte) *Command {
	op := opFill
	if dst.IsPinned() {
		op = opHostFill
	}
	dst.Access = order.Write
	c := newCommand(op, backend.Linear(dst.size), dst)
	c.pattern = append(c.pattern[:0], pattern...)
	return c
}

// clone gives a command that shares no storage with c, and has no operands.
func (c *Command) clone() *Command {
	copied := *c
	copied.ctx, copied.Operands, copied.pattern = nil, nil, slices.Clone(c.pattern)
	copied.Launch.Args, copied.Launch.Values = slices.Clone(c.Launch.Args), slices.Clone(c.Launch.Values)
	return &copied
}

// locate notes where an operand lies, straight into what the driver will be given.
func (c *Command) locate(i int, place *bufpool.Place) {
	switch o := &c.Operands[i]; {
	case o.Arg < 0:
	case c.op == opLaunch:
		o.setRef(&c.Launch.Args[o.Arg].Ref, place)
	case c.op == opHostCall:
		c.call.memory[o.Arg] = o.Ref(*place).Bytes(o.size)
	case c.op < opReplay:
		if o.setRef(&c.refs[i], place); o.withGuards {
			c.refs[i].Offset = o.Offset()
		}
	}
}

// ref is what locate has set for an operand of a launch, a copy, a fill or a transfer.
func (c *Command) ref(i int) *backend.Ref {
	if c.op == opLaunch {
		return &c.Launch.Args[c.Operands[i].Arg].Ref
	}
	return &c.refs[i]
}

// issue hands the driver a launch, a copy, a fill or a transfer whose operands have been located.
func (c *Command) issue(native *driver.Queue) error {
	switch c.op {
	case opLaunch:
		return native.Launch(&c.Launch)
	case opCopy:
		return native.Copy(c.refs[0], c.refs[1], c.box)
	case opFill:
		return native.Fill(c.refs[0], c.box.Width, c.pattern)
	case opWrite:
		return native.Write(c.refs[0], c.host)
	default:
		return native.Read(c.host, c.refs[0])
	}
}

// forGraph is issue for a launch, a copy or a fill that becomes a node of the driver's graph.
func (c *Command) forGraph() backend.Command {
	switch c.op {
	case opLaunch:
		return backend.Command{Launch: &c.Launch}
	case opFill:
		return backend.Command{Dst: c.refs[0], Box: c.box, Pattern: c.pattern}
	}
	return backend.Command{Dst: c.refs[0], Src: c.refs[1], Box: c.box}
}

// forHost is issue for a command that the CPU does. The function outlives the command.
func (c *Command) forHost() func() {
	if c.hostWork != nil {
		return c.hostWork
	}
	box := c.box
	dst := c.refs[0].Bytes(box.Span(box.Dst))
	if c.op == opHostFill {
		pattern := slices.Clone(c.pattern)
		return func() { repeat(dst, pattern) }
	}
	src := c.refs[1].Bytes(box.Span(box.Src))
	return func() { box.CopyBytes(dst, src) }
}

// describe labels a located command for a timeline.
func (c *Command) describe() timeline.Span {
	if c.op == opLaunch {
		return timeline.Span{Kind: timeline.KindKernel, Name: *c.Name}
	}
	s := timeline.Span{Kind: timeline.KindCopy, Cause: c.cause, Bytes: geometry.Volume(c.box), Between: c.between}
	switch {
	case c.op == opHostCopy && c.cause == timeline.CauseStaging:
		s.Kind = timeline.KindWait
	case c.op == opHostCopy:
	case c.op == opFill || c.op == opHostFill:
		s.Kind = timeline.KindFill
	case c.op == opRead || c.refs[0].Memory.Pinned:
		s.Kind = timeline.KindDownload
	case c.op == opWrite || c.refs[1].Memory.Pinned:
		s.Kind = timeline.KindUpload
	}
	if s.Name = s.Kind.String(); c.op.onHost() {
		s.Name = *c.Name
	}
	return s
}
