package group

import (
	"cmp"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/job"
)

// parcel is bytes that go from one part of the whole group to another. An end that lies on another rank has no buffer.
type parcel struct {
	to, from int
	dst, src devmgr.Buffer[byte]
}

// fromRanks is the sender of a parcel that is one word, which is set to 0 if the transport's vote lets it go ahead.
const fromRanks = -1

// transport is a plan for carrying some parcels: within a card by a kernel, between cards by copies, and between ranks
// through pinned memory and MPI. It can be run any number of times, by any group with the same parts, and captured.
type transport struct {
	detail string // what must be the same on every rank, besides the name of the call
	duties []duty // for each device
	// staging has each device's pinned memory for the parcels that leave the rank or arrive at it.
	staging            Buffers[byte]
	outgoing, incoming crossings
	// A transport that has a vote sends its messages only if that passes. Verdicts are the parcels that say so.
	vote     *vote
	verdicts []engine.View
}

// duty is what one device does in a transport. Each fetches the parcels that come from other cards. The first part of a
// split card also makes all the copies within that card, in as few launches as it can: a graph that narrows to one
// node there is much quicker than one whose branches wait for each other in pairs.
type duty struct {
	departures, copies, arrivals []parcel
	batches                      []builtin.Moves
	mover                        builtin.Mover
	parts                        []int // the devices whose buffers it reads or writes
	fillers                      []int // the devices whose duties write to this device
}

// crossings are the messages of one direction: the other rank of each, and where it lies in pinned memory.
type crossings struct {
	ranks []int
	views []engine.View
}

// newTransport plans for parcels, none of whose destinations overlaps a source. Each has an end on this rank, and any
// two ranks list those between them in the same order. It blocks while the kernel for a split card is built. The caller
// frees the transport, which is safe while it runs.
func newTransport(g *Group, call builtin.Call, detail string, parcels []parcel) (t *transport, err error) {
	t = &transport{detail: detail, duties: make([]duty, len(g.queues))}
	var crossing []parcel
	for _, p := range parcels {
		to, arrives := g.local(p.to)
		switch from, leaves := g.local(p.from); {
		case p.dst.Len()+p.src.Len() == 0:
		case arrives && leaves:
			t.addWithinRank(g, p, to, from)
		default:
			crossing = append(crossing, p)
		}
	}
	for i := 0; i < len(t.duties) && err == nil; i++ {
		if d := &t.duties[i]; len(d.batches) != 0 {
			d.mover, err = builtin.NewMover(g.device(i), call)
		}
	}
	if err == nil && g.world != nil {
		err = t.addCrossings(g, crossing)
	}
	return t, err
}

func (t *transport) addWithinRank(g *Group, p parcel, to, from int) {
	worker := to
	if g.card[to] == g.card[from] && to != from && isInWords(p.dst) && isInWords(p.src) {
		worker = g.card[to]
		t.duties[worker].addToBatch(devmgr.Cast[uint32](p.dst), devmgr.Cast[uint32](p.src))
	} else {
		t.duties[worker].copies = append(t.duties[worker].copies, p)
	}
	t.duties[worker].parts = withPart(withPart(t.duties[worker].parts, to), from)
	t.duties[to].fillers = withPart(t.duties[to].fillers, worker)
}

func isInWords(b devmgr.Buffer[byte]) bool { return b.Len()%4 == 0 && engine.Of(b).Offset()%4 == 0 }

// addCrossings gives each parcel a place in the pinned memory of the device at this rank's end.
func (t *transport) addCrossings(g *Group, parcels []parcel) (err error) {
	ownEnd := func(p parcel) (device int, arrives bool) {
		if device, arrives = g.local(p.to); !arrives {
			device, _ = g.local(p.from)
		}
		return device, arrives
	}
	sizes := make([]int, len(g.queues))
	for _, p := range parcels {
		i, _ := ownEnd(p)
		sizes[i] += p.dst.Len() + p.src.Len()
	}
	if t.staging, err = allocEach(g, devmgr.AllocPinned[byte], func(i int) int { return sizes[i] }); err != nil {
		return err
	}
	room := slices.Clone(t.staging)
	for _, p := range parcels {
		i, arrives := ownEnd(p)
		d, size := &t.duties[i], p.dst.Len()+p.src.Len()
		place := room[i].Slice(0, size)
		room[i], d.parts = room[i].Slice(size, room[i].Len()), withPart(d.parts, i)
		if !arrives {
			d.departures = append(d.departures, parcel{dst: place, src: p.src})
			t.outgoing.add(g.world.rankOf(p.to), place)
			continue
		}
		d.arrivals, d.fillers = append(d.arrivals, parcel{dst: p.dst, src: place}), withPart(d.fillers, i)
		if p.from == fromRanks {
			t.verdicts = append(t.verdicts, engine.Of(place))
		} else {
			t.incoming.add(g.world.rankOf(p.from), place)
		}
	}
	// The first device's duty has the messages, whatever its own parcels are.
	first := &t.duties[0]
	first.parts, first.fillers = withPart(first.parts, 0), withPart(first.fillers, 0)
	return nil
}

func (c *crossings) add(rank int, place devmgr.Buffer[byte]) {
	c.ranks, c.views = append(c.ranks, rank), append(c.views, engine.Of(place))
}

func (c *crossings) messages(memory [][]byte) []job.Message {
	messages := make([]job.Message, len(memory))
	for i, bytes := range memory {
		messages[i] = job.Message{Rank: c.ranks[i], Bytes: bytes}
	}
	return messages
}

func withPart(parts []int, part int) []int {
	if slices.Contains(parts, part) {
		return parts
	}
	return append(parts, part)
}

// addToBatch puts a move in the last batch of its length, or in a new one if that is full.
func (d *duty) addToBatch(dst, src builtin.Words) {
	for i := len(d.batches) - 1; i >= 0; i-- {
		if b := &d.batches[i]; b.Dst[0].Len() == dst.Len() {
			free := slices.Index(b.Dst[:], builtin.Words{})
			if free < 0 {
				break
			}
			b.Dst[free], b.Src[free] = dst, src
			return
		}
	}
	var b builtin.Moves
	b.Dst[0], b.Src[0] = dst, src
	d.batches = append(d.batches, b)
}

func (t *transport) free() error {
	if t == nil {
		return nil
	}
	return t.staging.Free()
}

// run carries the parcels on the group's own queues.
func (t *transport) run(g *Group, call *builtin.Call) error {
	if err := t.start(g, call, g.queues); err != nil {
		return err
	}
	return t.await(g, g.queues)
}

// start has a queue of each device do its duty, once the group's queues are done with the parts concerned.
func (t *transport) start(g *Group, call *builtin.Call, workers []*devmgr.Queue) (err error) {
	c := newCopies[byte]()
	defer c.Close()
	for i := range t.duties {
		for _, p := range t.duties[i].copies {
			err = cmp.Or(err, c.add(workers[i], p.dst, p.src))
		}
	}
	if err == nil {
		err = c.begin(g)
	}
	if err == nil {
		err = t.link(workers, g.queues, func(d *duty) []int { return d.parts })
	}
	if err != nil {
		return err
	}
	for i := 0; i < len(workers) && err == nil; i++ {
		err = t.duties[i].do(workers[i], c)
	}
	if err == nil && g.world != nil {
		err = t.crossRanks(g, call, workers[0])
	}
	for i := 0; i < len(workers) && err == nil; i++ {
		err = copyParcels(workers[i], c, t.duties[i].arrivals)
	}
	return g.failHalfDone(err)
}

// do is all of a duty but its arrivals. What leaves the rank has the furthest to go, and so comes first.
func (d *duty) do(q *devmgr.Queue, c copies[byte]) error {
	err := copyParcels(q, c, d.departures)
	for i := 0; i < len(d.batches) && err == nil; i++ {
		err = d.mover.Move(q, &d.batches[i])
	}
	if err != nil {
		return err
	}
	return copyParcels(q, c, d.copies)
}

func copyParcels(q *devmgr.Queue, c copies[byte], parcels []parcel) (err error) {
	for i := 0; i < len(parcels) && err == nil; i++ {
		err = c.copy(q, parcels[i].dst, parcels[i].src)
	}
	return err
}

// crossRanks relies on the ordering of the pinned buffers to follow every device's departures, and to hold its
// arrivals.
func (t *transport) crossRanks(g *Group, call *builtin.Call, q *devmgr.Queue) error {
	m := messaging{
		call: call, detail: t.detail, reads: t.outgoing.views, writes: t.incoming.views,
		run: func(turn *job.Turn, reads, writes [][]byte) error {
			return turn.Transfer(t.outgoing.messages(reads), t.incoming.messages(writes))
		},
	}
	if t.vote != nil {
		m = t.vote.before(m, t.verdicts)
	}
	return g.message(q, m)
}

// await holds each of the group's queues until its parcels have arrived, so that its Sync takes them in.
func (t *transport) await(g *Group, workers []*devmgr.Queue) error {
	return t.link(g.queues, workers, func(d *duty) []int { return d.fillers })
}

// link holds each device's queue among waiters until those of some parts among awaited are through. The ordering of
// buffers would keep the parcels right without it, but a group's calls also follow what it cannot see, such as the work
// that the owner of an adopted queue submits.
//
// All the events are recorded before any queue waits. Otherwise each would also stand for the waits before it, and the
// devices would go one by one.
func (t *transport) link(waiters, awaited []*devmgr.Queue, parts func(*duty) []int) (err error) {
	events := append(make([]devmgr.Event, 0, usualSize), make([]devmgr.Event, len(awaited))...)
	for i := range t.duties {
		for _, part := range parts(&t.duties[i]) {
			if err == nil && events[part] == (devmgr.Event{}) && waiters[i] != awaited[part] {
				events[part], err = awaited[part].Record()
			}
		}
	}
	for i := range t.duties {
		for _, part := range parts(&t.duties[i]) {
			if err == nil {
				err = waiters[i].Wait(events[part])
			}
		}
	}
	return err
}
