package builtin

import "github.com/gpuyard/gpuyard/devmgr"

// The order of a reduction depends on nothing but the elements' places in the whole array, so its bits are the same
// however the array is divided.
//
// The array is cut into tiles of Tile elements. Element i of a tile goes to lane i % lanes; each lane takes its
// elements in order, and the lanes are folded in a fixed pattern. The tiles' results are then reduced as the elements
// of one long tile.
//
// Each part sends one message, with the result of every tile that it holds whole. Where a boundary between parts cuts
// a tile, the parts send its elements themselves, as the tail of one message and the head of the next. So the messages,
// laid end to end, hold either the result or all the elements of each tile.
const (
	row   = 16
	lanes = row * row
	// Tile is TILE in kernels.cl.
	Tile = 16 * lanes
	// Fan is the most buffers that Finish or Combine writes.
	Fan = 8
)

// Division is how an array is shared out by planes, as devmgr.Divide does.
type Division struct{ Planes, PlaneLen, Parts int }

// Whole is the division of n elements into one part.
func Whole(n int) Division { return Division{Planes: n, PlaneLen: 1, Parts: 1} }

// Message is the shape of one part's message.
type Message struct{ head, tiles, tail int }

// Len is the number of elements in the message. It is 0 for an empty part.
func (m Message) Len() int { return m.head + m.tiles + m.tail }

// Message gives the shape of a part's message.
func (d Division) Message(part int) (m Message) {
	lo, hi := devmgr.Divide(d.Planes, part, d.Parts)
	start, end := lo*d.PlaneLen, hi*d.PlaneLen
	m.head = min(end, tilesOf(start)*Tile) - start
	if hi < d.Planes {
		m.tail = min(end%Tile, end-start-m.head)
	}
	m.tiles = tilesOf(end - start - m.head - m.tail)
	return m
}

// Len is the number of elements in all the parts' messages.
func (d Division) Len() (n int) {
	for part := range d.Parts {
		n += d.Message(part).Len()
	}
	return n
}

func tilesOf(n int) int { return (n + Tile - 1) / Tile }
