package builtin

import "sort"

// Over several ranks, each holds a stretch of the array, and owns the tiles that start there. It sends the elements
// before its first tile to the rank that owns theirs, and reduces its own cut tiles on the CPU. Only the tiles' results
// then travel further, so the traffic does not grow with the number of boundaries.

// FirstTile is the first tile that starts in or after a part. The part may be one past the last.
func (d Division) FirstTile(part int) int { return tilesOf(d[part]) }

// Head is how many of a part's elements lie in a tile that starts in an earlier part, which is the owner.
func (d Division) Head(part int) (elements, owner int) {
	start := d[part] / Tile * Tile
	return d.Message(part).head, sort.SearchInts(d, start+1) - 1
}

// Settle goes through the messages of the parts from lo up to hi, which lie end to end, and writes the result of each
// tile that starts in those parts. Rest is the elements of the last such tile that lie in later parts.
func Settle[T Number](op Op, d Division, lo, hi int, results, messages, rest []T) {
	var room [Tile]T
	cut := room[:0] // the elements so far of a tile that is cut
	endTile := func() {
		if len(cut) != 0 {
			results[0], results, cut = reduceTile(op, cut), results[1:], cut[:0]
		}
	}
	for part := lo; part < hi; part++ {
		m := d.Message(part)
		if len(cut) != 0 {
			cut = append(cut, messages[:m.head]...)
		}
		if m.tiles+m.tail != 0 {
			endTile()
			results = results[copy(results, messages[m.head:m.head+m.tiles]):]
			cut = append(cut, messages[m.head+m.tiles:m.Len()]...)
		}
		messages = messages[m.Len():]
	}
	cut = append(cut, rest...)
	endTile()
}
