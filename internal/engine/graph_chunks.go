package engine

import (
	"math/bits"
	"slices"
	"sync"
)

// graphChunks is the rings of the captured copies of all the graphs that start on one queue. Those graphs are replayed
// one after another, so they can share the rings, until the last of them is closed.
type graphChunks struct {
	mu     sync.Mutex // guards the fields below
	graphs int
	rings  []chunkRing
}

// lend gives r the chunks of a ring that is no smaller, if there is one. If not, it rounds up what r asks for, so that
// copies of many sizes still make few rings.
func (g *graphChunks) lend(r *chunkRing) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.IndexFunc(g.rings, func(old chunkRing) bool {
		return old.queue == r.queue && old.device == r.device && old.largest >= r.largest
	})
	if r.borrowed = i >= 0; !r.borrowed {
		r.largest = 1 << bits.Len64(uint64(r.largest-1))
		return false
	}
	r.largest, r.chunks, r.depth = g.rings[i].largest, g.rings[i].chunks, g.rings[i].depth
	g.rings = slices.Delete(g.rings, i, i+1)
	return true
}

// keep takes r's chunks.
func (g *graphChunks) keep(r *chunkRing) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.graphs == 0 { // the capture has ended, and its graph is closed
		r.free()
		return
	}
	g.rings = append(g.rings, *r)
	r.depth, r.next = 0, 0
}

// count adds to the number of graphs, and frees the rings if that leaves none.
func (g *graphChunks) count(graphs int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.graphs += graphs; g.graphs == 0 {
		for i := range g.rings {
			g.rings[i].free()
		}
		g.rings = nil
	}
}
