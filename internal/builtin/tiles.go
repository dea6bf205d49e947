package builtin

import "slices"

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

// Division is how an array is shared out. It has the first element of each part, and then the length of the array.
type Division []int

// Whole is the division of n elements into one part.
func Whole(n int) Division { return Division{0, n} }

// Parts is the number of parts.
func (d Division) Parts() int { return len(d) - 1 }

// Elements is the length of the array.
func (d Division) Elements() int { return d[d.Parts()] }

// Message is the shape of one part's message.
type Message struct{ head, tiles, tail int }

// Len is the number of elements in the message. It is 0 for an empty part.
func (m Message) Len() int { return m.head + m.tiles + m.tail }

// Message gives the shape of a part's message.
func (d Division) Message(part int) (m Message) {
	start, end := d[part], d[part+1]
	m.head = min(end, tilesOf(start)*Tile) - start
	if end < d.Elements() {
		m.tail = min(end%Tile, end-start-m.head)
	}
	m.tiles = tilesOf(end - start - m.head - m.tail)
	return m
}

// Len is the number of elements in all the parts' messages.
func (d Division) Len() (n int) {
	for part := range d.Parts() {
		n += d.Message(part).Len()
	}
	return n
}

// CutTiles lists the tiles that a boundary between parts cuts, in order.
func (d Division) CutTiles() (cut []int32) {
	for _, start := range d {
		if start%Tile != 0 && start != d.Elements() {
			cut = append(cut, int32(start/Tile))
		}
	}
	return slices.Compact(cut)
}

func tilesOf(n int) int { return (n + Tile - 1) / Tile }
