package job

import (
	"encoding/binary"
	"slices"
)

// These take a round for each doubling of the ranks. In each, a rank passes on what it knows so far to the rank that
// lies at that distance before it, in a ring. None returns before every rank has made the same call.

// neighbours gives the ranks that this one sends to and receives from in a round.
func (j *Job) neighbours(distance int) (to, from int) {
	return (j.Rank - distance + j.Ranks) % j.Ranks, (j.Rank + distance) % j.Ranks
}

// Barrier only waits for the other ranks.
func (t *Turn) Barrier() (err error) {
	for distance := 1; distance < t.job.Ranks && err == nil; distance *= 2 {
		to, from := t.job.neighbours(distance)
		err = t.Transfer([]Message{{Rank: to}}, []Message{{Rank: from}})
	}
	return err
}

// Least gives the least of the ranks' values.
func (t *Turn) Least(value int) (int, error) {
	words := make([]byte, 16)
	own, other := words[:8], words[8:]
	for distance := 1; distance < t.job.Ranks; distance *= 2 {
		to, from := t.job.neighbours(distance)
		binary.LittleEndian.PutUint64(own, uint64(value))
		if err := t.Transfer([]Message{{to, own}}, []Message{{from, other}}); err != nil {
			return 0, err
		}
		value = min(value, int(binary.LittleEndian.Uint64(other)))
	}
	return value, nil
}

// Gather gives every rank's value.
func (t *Turn) Gather(value int) ([]int, error) {
	words := make([]byte, 8*t.job.Ranks)
	binary.LittleEndian.PutUint64(words[8*t.job.Rank:], uint64(value))
	err := t.Share(words, func(rank int) int { return 8 * rank })
	values := make([]int, t.job.Ranks)
	for rank := range values {
		values[rank] = int(binary.LittleEndian.Uint64(words[8*rank:]))
	}
	return values, err
}

// Share fills in whole, of which each rank has the bytes from start(rank) up to start(rank+1). A rank receives each of
// the other bytes once.
func (t *Turn) Share(whole []byte, start func(rank int) int) (err error) {
	ranks := t.job.Ranks
	// run gives the bytes of so many ranks from the first on, which may go round the end.
	run := func(messages []Message, peer, first, count int) []Message {
		messages = append(messages, Message{peer, whole[start(first):start(min(first+count, ranks))]})
		if over := first + count - ranks; over > 0 && start(over) != 0 {
			messages = append(messages, Message{peer, whole[:start(over)]})
		}
		return messages
	}
	var sends, receives [2]Message
	for distance := 1; distance < ranks && err == nil; distance *= 2 {
		to, from := t.job.neighbours(distance)
		count := min(distance, ranks-distance)
		err = t.Transfer(run(sends[:0], to, t.job.Rank, count), run(receives[:0], from, from, count))
	}
	return err
}

// Broadcast gives every rank the bytes of one. What the others pass does not matter.
func (t *Turn) Broadcast(root int, own []byte) ([]byte, error) {
	if t.job.Rank != root {
		own = nil
	}
	negated, err := t.Least(-len(own))
	if err != nil {
		return nil, err
	}
	whole := make([]byte, -negated)
	copy(whole, own)
	return whole, t.Share(whole, func(rank int) int {
		if rank <= root {
			return 0
		}
		return len(whole)
	})
}

// Letter is a few numbers for a rank that does not know who writes to it.
type Letter struct {
	Rank    int64
	Numbers [3]int64
}

// Deliver gives the letters of all the ranks that are for this one, in no particular order. A letter travels in the
// rounds that the bits of its distance name, so a rank holds only those that pass through it, and none keeps a table of
// the ranks.
func (t *Turn) Deliver(letters []Letter) ([]Letter, error) {
	for distance := 1; distance < t.job.Ranks; distance *= 2 {
		var staying, leaving []Letter
		for _, l := range letters {
			if remaining := (t.job.Rank - int(l.Rank) + t.job.Ranks) % t.job.Ranks; remaining&distance == 0 {
				staying = append(staying, l)
			} else {
				leaving = append(leaving, l)
			}
		}
		to, from := t.job.neighbours(distance)
		var count [1]int64
		if err := trade(t, to, []int64{int64(len(leaving))}, from, count[:]); err != nil {
			return nil, err
		}
		arriving := make([]Letter, count[0])
		if err := trade(t, to, leaving, from, arriving); err != nil {
			return nil, err
		}
		letters = slices.Concat(staying, arriving)
	}
	return letters, nil
}

// trade sends values to one rank, and receives others from a second.
func trade[T int64 | Letter](t *Turn, to int, sent []T, from int, received []T) error {
	out, err := binary.Append(nil, binary.LittleEndian, sent)
	if err != nil {
		return err
	}
	in := make([]byte, binary.Size(received))
	if err := t.Transfer([]Message{{to, out}}, []Message{{from, in}}); err != nil {
		return err
	}
	_, err = binary.Decode(in, binary.LittleEndian, received)
	return err
}
