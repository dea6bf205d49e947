package engine

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	// leastGraph is the fewest commands that are quicker as a graph.
	leastGraph = 3
	// mostGraphs bounds a queue's graphs. Making one costs about as much as launching its commands, so a full cache takes
	// a new one only in place of one that has gone unused while staleAfter others were wanted. That is beyond any
	// backlog, so its last replay is complete too.
	mostGraphs = 256
	staleAfter = 4096
)

// batchGraphs is the graphs of one queue's batches.
type batchGraphs struct {
	all    map[uint64]*batchGraph // by the hash of their commands' position and shapes
	wanted int                    // how often one has been looked for
}

// batchGraph is a chain of commands that has come more than once.
type batchGraph struct {
	native   *driver.Graph
	name     string
	labelled int           // the command whose time of submission a timeline gives the whole graph
	commands []heldCommand // what the driver's graph would run now; nil if an update has failed
	used     int           // the cache's wanted, when it last ran
	unmaps   int64         // the device's count, when it last ran
}

// submitHeld hands the driver what is held: as a graph if it can, and otherwise one by one.
func (b *batch) submitHeld() (err error) {
	s := b.runner.stream
	g := b.graph()
	if g != nil {
		span := s.Timeline().Begin(timeline.Span{
			Kind: timeline.KindReplay, Name: g.name, Seq: b.held[len(b.held)-1].seq, Submitted: b.held[g.labelled].at,
		})
		err = s.Native().Replay(g.native)
		span.End(err)
	}
	if g == nil || errors.Is(err, backend.ErrRefused) {
		err = nil
		for i := 0; i < len(b.held) && err == nil; i++ {
			err = b.issue(&b.held[i])
		}
	}
	b.held = b.held[:0]
	if len(b.calls.running) > mostRunning {
		err = errors.Join(err, b.calls.releaseComplete(b.runner))
	}
	return err
}

func (b *batch) issue(h *heldCommand) (err error) {
	s, c := b.runner.stream, &h.command
	if h.op == opEnqueue && h.work == 0 {
		return nil // it runs with the first launch of its call
	}
	span := s.Timeline().Begin(timeline.Span{Kind: h.kind(), Name: *h.name, Seq: h.seq, Submitted: h.at, Bytes: h.bytes()})
	switch h.op {
	case opLaunch:
		err = s.Native().Launch(&h.launch)
	case opFill:
		err = s.Native().Fill(c.Dst, c.Box.Width, c.Pattern)
	case opCopy:
		err = s.Native().Copy(c.Dst, c.Src, c.Box)
	default:
		err = s.Native().RunForeign(h.work)
	}
	span.End(err)
	return err
}

func (h *heldCommand) kind() timeline.Kind {
	return [...]timeline.Kind{
		opLaunch: timeline.KindKernel, opCopy: timeline.KindCopy, opFill: timeline.KindFill, opEnqueue: timeline.KindForeign,
	}[h.op]
}

func (h *heldCommand) bytes() int64 {
	if h.op == opLaunch {
		return 0
	}
	return h.command.Box.Width
}

// forGraph is valid until h changes.
func (h *heldCommand) forGraph() *backend.Command {
	if h.op == opLaunch {
		h.command = backend.Command{Launch: &h.launch, Pattern: h.command.Pattern[:0]}
	}
	return &h.command
}

// graph gives a graph that would run what is held, or nil. If the driver refuses one, the commands are still launched.
func (b *batch) graph() *batchGraph {
	if len(b.held) < leastGraph {
		return nil
	}
	cache := &b.graphs
	cache.wanted++
	g := cache.all[b.heldHash]
	switch {
	case g == nil:
		return b.newGraph()
	case g.commands == nil && cache.wanted-g.used > staleAfter: // whatever the driver refused may have passed
		_ = g.close() // if the device has failed, the next command says so
		delete(cache.all, b.heldHash)
		return nil
	case !g.update(b.held, b.runner.device.unmaps.Load()):
		return nil
	}
	g.used = cache.wanted
	return g
}

// newGraph makes a graph the second time that the same commands are held.
func (b *batch) newGraph() *batchGraph {
	d, cache := b.runner.device, &b.graphs
	if known, _ := b.seen.add(^b.heldHash); !known || len(cache.all) >= mostGraphs && !cache.dropStale() {
		return nil
	}
	g := &batchGraph{commands: make([]heldCommand, len(b.held)), used: cache.wanted, unmaps: d.unmaps.Load()}
	nodes, previous := make([]backend.Node, len(b.held)), []int(nil)
	var names []string
	for i := range b.held {
		h := &b.held[i]
		nodes[i], previous = d.Driver.Node(*h.forGraph(), previous), []int{i}
		if g.commands[i].set(h); !slices.Contains(names, *h.name) {
			names = append(names, *h.name)
		}
	}
	g.name = "batch of " + strings.Join(names, ", ")
	g.labelled = max(0, slices.IndexFunc(b.held, isProgramsOwn))
	if cache.all == nil {
		cache.all = map[uint64]*batchGraph{}
	}
	cache.all[b.heldHash] = g
	var err error
	if g.native, err = d.Driver.NewGraph(nodes); err != nil {
		g.commands = nil
		return nil
	}
	return g
}

// isProgramsOwn is false of a command that a call of package group may have submitted. Such a call is a region, which
// must not be charged with the program's kernels.
func isProgramsOwn(h heldCommand) bool {
	return (h.op == opLaunch || h.op == opEnqueue) && !strings.HasPrefix(*h.name, "group.")
}

// dropStale reports whether it has made room. It looks only now and then, since it goes through the whole cache.
func (c *batchGraphs) dropStale() bool {
	if c.wanted%mostGraphs != 0 {
		return false
	}
	for hash, g := range c.all {
		if c.wanted-g.used > staleAfter {
			_ = g.close() // if the device has failed, the next command says so
			delete(c.all, hash)
		}
	}
	return len(c.all) < mostGraphs
}

// update tells the driver of the commands that differ from the last replay's, and reports whether the graph can be
// used.
func (g *batchGraph) update(held []heldCommand, unmaps int64) bool {
	if len(g.commands) != len(held) {
		return false
	}
	for i := range held {
		old, h := &g.commands[i], &held[i]
		if old.shape != h.shape { // two hashes are the same by chance
			return false
		}
		// The driver looks up the memory of a copy or a fill when it is told of it, and other memory may be there by now.
		if old.equals(h) && (h.op == opLaunch || unmaps == g.unmaps) {
			continue
		}
		if old.set(h); g.native.Update(i, h.forGraph()) != nil {
			g.commands = nil
			return false
		}
	}
	g.unmaps = unmaps
	return true
}

func (h *heldCommand) set(from *heldCommand) {
	if h.shape = from.shape; h.op == opLaunch {
		h.setLaunch(&from.launch)
	} else {
		h.setCommand(from.command)
	}
}

// equals is for commands of one shape. What another library gives its kernels is not known, so it is taken to differ.
func (h *heldCommand) equals(other *heldCommand) bool {
	if a, b := &h.launch, &other.launch; h.op == opLaunch {
		return a.SameGrid(b) && bytes.Equal(a.Values, b.Values) && slices.Equal(a.Args, b.Args)
	}
	a, b := &h.command, &other.command
	return h.op != opEnqueue && a.Dst == b.Dst && a.Src == b.Src && a.Box == b.Box && bytes.Equal(a.Pattern, b.Pattern)
}

func (g *batchGraph) close() error {
	if g.native == nil {
		return nil
	}
	return g.native.Close()
}

// close is for a runner whose stream is closed.
func (b *batch) close() error {
	err := b.calls.releaseComplete(b.runner)
	for _, g := range b.graphs.all {
		err = errors.Join(err, g.close())
	}
	b.graphs.all, b.seen, b.held = nil, nil, nil
	return err
}
