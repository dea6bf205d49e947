package group

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/job"
	"github.com/gpuyard/gpuyard/ops"
)

const (
	// directBytes is the most that a reduction's kernels read or write in pinned memory, where they can. That saves a
	// copy each way, but more would take a lone work group longer than the copy does.
	directBytes = 64 << 10
	// An all-reduce sends every part's buffer to every rank if it has at most gatheredBytes, or all have gatheredTotal
	// together. Otherwise each rank reduces a share, which takes more messages and fewer bytes.
	gatheredBytes = 128
	gatheredTotal = 16 << 10
)

// board is the memory of one reduction, which is all the first device's.
type board[T any] struct {
	device, pinned devmgr.Buffer[T]
	// The parts write messages. The last kernel reads tiles, which on a lone rank is the same, and writes result.
	result, messages, tiles devmgr.Buffer[T]
	// Over several ranks, these are where the CPU has the messages and the tiles, and its room for the end of a cut
	// tile.
	hostMessages, hostTiles, hostRest devmgr.Buffer[T]
}

// newBoard gives a board that the caller frees, even with an error.
func newBoard[T any](g *Group, plan *sumPlan) (b board[T], err error) {
	q := g.queues[0]
	if g.world == nil {
		b.device, err = devmgr.Alloc[T](q, 1+plan.own)
		if err == nil {
			b.result, b.messages = b.device.Slice(0, 1), b.device.Slice(1, 1+plan.own)
			b.tiles = b.messages
		}
		return b, err
	}
	both := plan.own + plan.parts.FirstTile(plan.parts.Parts())
	if b.pinned, err = devmgr.AllocPinned[T](q, both+builtin.Tile); err != nil {
		return b, err
	}
	b.hostMessages, b.hostTiles = b.pinned.Slice(0, plan.own), b.pinned.Slice(plan.own, both)
	b.hostRest = b.pinned.Slice(both, b.pinned.Len())
	if g.cores[0].Device().Plan.Info.Unified && both*sizeOf[T]() <= directBytes {
		b.device, err = devmgr.Alloc[T](q, 1)
		b.result, b.messages, b.tiles = b.device, b.hostMessages, b.hostTiles
		return b, err
	}
	if b.device, err = devmgr.Alloc[T](q, both+1); err == nil {
		b.messages, b.tiles = b.device.Slice(0, plan.own), b.device.Slice(plan.own, both)
		b.result = b.device.Slice(both, both+1)
	}
	return b, err
}

func (b *board[T]) free() error { return errors.Join(b.device.Free(), b.pinned.Free()) }

// crossRanks turns the messages of this rank's parts into the result of every tile of the whole array.
func (r reduction[T]) crossRanks(g *Group, b board[T]) error {
	q, detail, copied := g.queues[0], r.a.detail, b.messages != b.hostMessages
	if r.b != nil {
		detail += " and " + r.b.detail
	}
	if copied {
		if err := devmgr.Copy(q, b.hostMessages, b.messages); err != nil {
			return err
		}
	}
	op, plan, first, end := r.op, &r.a.sums, r.a.first, r.a.first+len(g.queues)
	err := g.message(q, messaging{
		call: r.call, detail: detail,
		reads:  []engine.View{engine.Of(b.hostMessages)},
		writes: []engine.View{engine.Of(b.hostTiles), engine.Of(b.hostRest)},
		run: func(t *job.Turn, reads, writes [][]byte) error {
			messages, tiles := reads[0], writes[0]
			rest, err := plan.tradeHeads(t, messages, writes[1], sizeOf[T]())
			if err != nil {
				return err
			}
			start := func(rank int) int { return plan.ranks.FirstTile(rank) * sizeOf[T]() }
			own := elementsOf[T](tiles[start(t.Job().Rank):])
			builtin.Settle(op, plan.parts, first, end, own, elementsOf[T](messages), elementsOf[T](rest))
			return t.Share(tiles, start)
		},
	})
	if err == nil && copied {
		err = g.failHalfDone(devmgr.Copy(q, b.tiles, b.hostTiles))
	}
	return err
}

// tradeHeads sends the elements before this rank's first tile to the rank that owns them. It gives those that later
// ranks have of this rank's last tile, in room.
func (s *sumPlan) tradeHeads(t *job.Turn, messages, room []byte, size int) (rest []byte, err error) {
	var sends, receives []job.Message
	rank, filled := t.Job().Rank, 0
	if head, owner := s.ranks.Head(rank); head != 0 {
		sends = append(sends, job.Message{Rank: owner, Bytes: messages[:head*size]})
	}
	for later := rank + 1; later < s.ranks.Parts(); later++ {
		head, owner := s.ranks.Head(later)
		if owner != rank {
			break
		}
		if head != 0 {
			receives = append(receives, job.Message{Rank: later, Bytes: room[filled:][:head*size]})
			filled += head * size
		}
	}
	return room[:filled], t.Transfer(sends, receives)
}

// allReduceOverRanks has the CPU reduce pinned copies of the buffers, part by part as a lone rank's kernels would.
func allReduceOverRanks[T ops.Number](g *Group, op Op, each []devmgr.Buffer[T]) (err error) {
	if err := g.cores[0].CheckCommand(); err != nil {
		return err
	}
	rank, ranks := g.Rank()
	first, parts := g.Parts()
	r := rankReduction[T]{world: g.world, op: builtin.Op(op), first: first, parts: parts, length: each[0].Len()}
	taken, size := r.length, r.length*sizeOf[T]()
	if r.inShares = size > gatheredBytes && size*parts > gatheredTotal; r.inShares {
		lo, hi := devmgr.Divide(r.length, rank, ranks)
		taken = hi - lo
	}
	// All the memory is taken first, so that running out of it changes nothing.
	staged, err := allocEach(g, devmgr.AllocPinned[T], func(int) int { return r.length })
	if err != nil {
		return err
	}
	room, err := devmgr.AllocPinned[T](g.queues[0], parts*taken)
	defer func() { err = errors.Join(err, staged.Free(), room.Free()) }()
	views := []engine.View{engine.Of(room)}
	for i := 0; i < len(each) && err == nil; i++ {
		views, err = append(views, engine.Of(staged[i])), devmgr.Copy(g.queues[i], staged[i], each[i])
	}
	if err != nil {
		return err
	}
	detail := reflect.TypeFor[T]().String() + " by " + [...]string{OpSum: "OpSum", OpMin: "OpMin", OpMax: "OpMax"}[op]
	m := messaging{call: &callAllReduce, detail: detail, count: r.length, writes: views, run: r.run}
	if err := g.barrier(func() error { return g.message(g.queues[0], m) }); err != nil {
		return err
	}
	for i := 0; i < len(each) && err == nil; i++ {
		err = devmgr.Copy(g.queues[i], each[i], staged[i])
	}
	return g.failHalfDone(err)
}

// rankReduction is the CPU's side of an all-reduce.
type rankReduction[T ops.Number] struct {
	world                *world
	op                   builtin.Op
	first, parts, length int
	inShares             bool
}

// run takes room for what this rank reduces of every part, and then the buffers of this rank's parts.
func (r rankReduction[T]) run(t *job.Turn, _, memory [][]byte) (err error) {
	room, own, rank := memory[0], memory[1:], t.Job().Rank
	shareStart := func(rank int) int {
		_, hi := devmgr.Divide(r.length, rank-1, t.Job().Ranks)
		return hi * sizeOf[T]()
	}
	lo, hi := 0, len(own[0])
	if r.inShares {
		lo, hi = shareStart(rank), shareStart(rank+1)
	}
	slot := func(part int) []byte { return room[part*(hi-lo):][:hi-lo] }
	for i, buffer := range own {
		copy(slot(r.first+i), buffer[lo:hi])
	}
	if r.inShares {
		err = r.tradeShares(t, own, shareStart, slot)
	} else {
		err = t.Share(room, func(rank int) int { return r.world.firstParts[rank] * (hi - lo) })
	}
	if err != nil {
		return err
	}
	for part := 1; part < r.parts; part++ {
		builtin.ApplyEach(r.op, elementsOf[T](slot(0)), elementsOf[T](slot(part)))
	}
	if copy(own[0][lo:hi], slot(0)); r.inShares {
		err = t.Share(own[0], shareStart)
	}
	for _, buffer := range own[1:] {
		copy(buffer, own[0])
	}
	return err
}

// tradeShares sends each rank its share of this rank's buffers, and fills the slots of all the other ranks' parts.
func (r rankReduction[T]) tradeShares(t *job.Turn, own [][]byte, shareStart func(int) int, slot func(int) []byte,
) error {
	var sends, receives []job.Message
	for other := range t.Job().Ranks {
		if other == t.Job().Rank {
			continue
		}
		for _, buffer := range own {
			if share := buffer[shareStart(other):shareStart(other+1)]; len(share) != 0 {
				sends = append(sends, job.Message{Rank: other, Bytes: share})
			}
		}
		for part := r.world.firstParts[other]; part < r.world.firstParts[other+1] && len(slot(part)) != 0; part++ {
			receives = append(receives, job.Message{Rank: other, Bytes: slot(part)})
		}
	}
	return t.Transfer(sends, receives)
}

func sizeOf[T any]() int {
	var element T
	return int(unsafe.Sizeof(element))
}

func elementsOf[T any](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/sizeOf[T]())
}

func bytesOf[T any](elements []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), len(elements)*sizeOf[T]())
}
