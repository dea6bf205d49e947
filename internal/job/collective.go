package job

import "encoding/binary"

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
