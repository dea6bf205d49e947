package backendtest

import (
	"bytes"
	"cmp"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

var graphPromises = []promise{
	{name: "AGraphRunsAtEachReplayOnAnyQueue", check: graphRunsAtEachReplay, lacks: lacksGraphs},
	{name: "ANodeFollowsAllOfEachEarlierOneThatItNames", check: nodesFollowTheirDependencies, lacks: lacksGraphs},
	{name: "AGraphCopiesEveryBoxOnEveryRoute", check: graphCopiesEveryBox, lacks: lacksGraphs},
	{name: "AGraphSpansDevices", check: graphSpansDevices, lacks: func(s *subject) string {
		return cmp.Or(lacksGraphs(s), lacksUnity(s), lacksPeer(s))
	}},
	{name: "AnUpdateHoldsForTheReplaysThatFollow", check: updateHoldsForLaterReplays, lacks: lacksGraphs},
	{name: "InterceptedWorkRunsOnlyWhenItIsAskedTo", check: interceptedWorkWaits, lacks: func(s *subject) string {
		return unless(s.info.Intercepts, "the device intercepts nothing")
	}},
	{name: "ABadNodeIsRefused", lacks: lacksGraphs, check: func(r *rig) {
		data := r.device(4)
		sound, tooLarge := Add(r.kernel("add"), data, data, 1), Add(r.kernel("add"), data, data, 1)
		tooLarge.Group[0] = 2 * r.info.MaxGroupItems
		for _, bad := range []backend.Node{r.node(backend.Command{Launch: tooLarge}), {Command: fill(data, words(1))}} {
			_, err := r.ctx.NewGraph([]backend.Node{r.node(backend.Command{Launch: sound}), bad})
			assert.ErrorIs(r, err, backend.ErrRefused)
		}
	}},
	{name: "WithoutGraphsTheyAreRefused", lacks: has(lacksGraphs), check: func(r *rig) {
		q := r.queue()
		data := r.holding(q, words(1))
		_, err := r.ctx.NewGraph([]backend.Node{r.node(fill(data, []byte{2}))})
		assert.ErrorIs(r, err, backend.ErrRefused)
		assert.ErrorIs(r, q.Replay(nil), backend.ErrRefused)
		r.expect(q, data, words(1))
	}},
}

func (r *rig) node(c backend.Command, after ...int) backend.Node {
	return backend.Node{Command: c, Context: r.ctx, After: after}
}

func fill(dst backend.Ref, pattern []byte) backend.Command {
	return backend.Command{Dst: dst, Box: backend.Linear(dst.Size), Pattern: pattern}
}

func copyOf(dst, src backend.Ref) backend.Command {
	return backend.Command{Dst: dst, Src: src, Box: backend.Linear(dst.Size)}
}

func (r *rig) graph(nodes ...backend.Node) backend.Graph {
	g, err := r.ctx.NewGraph(nodes)
	r.ok(err)
	r.later(g.Close)
	return g
}

func graphRunsAtEachReplay(r *rig) {
	q, other, t := r.queue(), r.queue(), r.timer()
	sum, copied, filled := r.holding(q, words(0)), r.holding(q, words(0)), r.holding(q, words(0))
	l, pattern := Add(r.kernel("add"), sum, sum, 3), []byte{7}
	graph := r.graph(r.node(backend.Command{Launch: l}), r.node(copyOf(copied, sum), 0), r.node(fill(filled, pattern)))
	clear(l.Values)
	clear(pattern)
	r.expect(q, sum, words(0))
	r.expect(q, filled, words(0))

	r.ok(q.Replay(graph))
	r.ok(q.Replay(graph))
	r.expect(q, copied, words(6))
	r.expect(q, filled, words(0x07070707))
	r.timed(other, t, "Replay", func() error { return other.Replay(graph) })
	r.expect(other, copied, words(9))
}

// A long fill with a long pattern may take a driver several steps, of which the first must wait and the last be
// waited for. The slow kernel writes what the fill is to cover.
func nodesFollowTheirDependencies(r *rig) {
	const size = 4 << 20
	q, pattern := r.queue(), noise(1, int64(r.info.MaxPattern))
	filled, added, both := r.device(size), r.holding(q, words(1)), r.device(size+4)
	r.ok(q.Replay(r.graph(
		r.node(backend.Command{Launch: Churn(r.kernel("churn"), filled, slowRounds)}),
		r.node(fill(filled, pattern), 0),
		r.node(backend.Command{Launch: Add(r.kernel("add"), added, added, 1)}),
		r.node(backend.Command{Dst: both, Src: filled, Box: backend.Linear(size)}, 2, 1),
		r.node(backend.Command{Dst: at(both, size), Src: added, Box: backend.Linear(4)}, 3),
	)))
	r.expect(q, both, append(bytes.Repeat(pattern, size/len(pattern)), words(2)...))
}

func graphCopiesEveryBox(r *rig) {
	q := r.queue()
	for _, box := range boxes {
		size := max(box.Span(box.Dst), box.Span(box.Src))
		want := noise(2, size)
		box.CopyBytes(want, noise(1, size))
		for _, route := range [][2]backend.Ref{
			{r.device(size), r.device(size)}, {r.device(size), r.pinned(size)}, {r.pinned(size), r.device(size)},
		} {
			r.store(q, route[0], noise(2, size))
			r.store(q, route[1], noise(1, size))
			r.ok(q.Replay(r.graph(r.node(backend.Command{Dst: route[0], Src: route[1], Box: box}))))
			r.same(want, r.load(q, route[0]))
		}
	}
}

func graphSpansDevices(r *rig) {
	peer, ordinal := r.peer()
	here, there := r.queue(), r.queueOf(peer, 0)
	ours, stage, theirs := r.holding(here, words(0, 0)), r.pinned(8), r.memory(peer, peer.Alloc, 8)
	nodes := []backend.Node{
		{Command: fill(theirs, words(5)), Context: peer},
		{Command: copyOf(stage, theirs), Context: peer, After: []int{0}},
		r.node(copyOf(ours, stage), 1),
		r.node(backend.Command{Launch: Add(r.kernel("add"), ours, ours, 1)}, 2),
	}
	want := words(5, 5)
	shared, err := r.ctx.Share(ordinal)
	r.ok(err)
	if shared {
		nodes = append(nodes, backend.Node{Command: copyOf(theirs, ours), Context: peer, After: []int{3}})
		want = words(6, 6)
	}
	graph := r.graph(nodes...)
	require.ErrorIs(r, there.Replay(graph), backend.ErrRefused, "the graph is for its own context's queues")
	r.ok(here.Replay(graph))
	r.expect(here, ours, words(6, 6))
	r.expect(there, theirs, want)
}

func updateHoldsForLaterReplays(r *rig) {
	q, add := r.queue(), r.kernel("add")
	sum, first, second := r.holding(q, words(0)), r.holding(q, words(0)), r.holding(q, words(0))
	graph := r.graph(r.node(backend.Command{Launch: Add(add, sum, sum, 1)}), r.node(copyOf(first, sum), 0))
	r.ok(q.Replay(graph))
	r.ok(graph.Update(0, &backend.Command{Launch: Add(add, sum, sum, 10)}))
	r.ok(graph.Update(1, new(copyOf(second, sum))))
	r.ok(q.Replay(graph))
	r.expect(q, first, words(1))
	r.expect(q, second, words(11))
}

func interceptedWorkWaits(r *rig) {
	q := r.queue()
	sum := r.holding(q, words(0))
	l := Add(r.kernel("add"), sum, sum, 1)
	var got backend.Intercepted
	r.ok(q.Intercept(func(backend.Native) error { return q.Launch(l) }, &got))
	require.Len(r, got.Launches, 1)
	r.later(func() error { return r.ctx.ReleaseForeign(got.Work) })
	graph := r.graph(r.node(backend.Command{Foreign: got.Launches[0]}))
	r.expect(q, sum, words(0))
	r.ok(q.RunForeign(got.Work))
	r.ok(q.Replay(graph))
	r.expect(q, sum, words(2))
}
