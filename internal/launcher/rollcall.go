package launcher

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Roll is what one rank has learnt of the cards that its job's other ranks on the node use. Each rank posts its own
// card on the node's notice board, and reads the others'. A Roll is safe across goroutines.
type Roll struct {
	board     *board
	job, card string

	mu     sync.Mutex // guards places
	places []place    // by local rank
}

// place is where a rank was seen. A rank that ends keeps its place, since its script may start another program there.
type place uint8

const (
	notSeen place = iota
	onAnotherCard
	onThisCard
)

// What a rank posts besides its card.
const (
	hasArrived = "has arrived"
	hasCounted = "has counted the others"
)

const pollInterval = 2 * time.Millisecond

// rolls has each roll that this process has called, so that opening a second manager does not wait again.
var rolls sync.Map

// CallRoll tells the node's other ranks that this one uses a card, for as long as the process lives. The first call for
// a card blocks until all have done likewise, or for as long as patience. The error says that the node has no board.
func (j Job) CallRoll(card string, patience time.Duration) (*Roll, error) {
	job := j.identity()
	call, _ := rolls.LoadOrStore(fmt.Sprintln(job, j.Local, card), sync.OnceValues(func() (*Roll, error) {
		b, err := processBoard()
		if err != nil {
			return nil, err
		}
		r := &Roll{board: b, job: job, card: card, places: make([]place, j.LocalRanks())}
		return r, r.call(j.Local, time.Now().Add(patience))
	}))
	return call.(func() (*Roll, error))()
}

func (r *Roll) call(self int, deadline time.Time) error {
	r.places[self] = onThisCard
	// The card comes first, so that a rank that has arrived and has not posted this card is on another.
	for _, notice := range []string{r.card, hasArrived} {
		if err := r.board.post(r.job, self, notice); err != nil {
			return err
		}
	}
	waitUntil(deadline, func() bool { return !slices.Contains(r.look(), notSeen) })
	if err := r.board.post(r.job, self, hasCounted); err != nil {
		return err
	}
	// Notices go with their process, so a short program stays until the others have read its own.
	for rank := range r.places {
		waitUntil(deadline, func() bool {
			return rank == self || r.board.has(r.job, rank, hasCounted) || !r.board.has(r.job, rank, hasArrived)
		})
	}
	return nil
}

func waitUntil(deadline time.Time, done func() bool) {
	for !done() && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
	}
}

// look reads the board, and returns every rank's place.
func (r *Roll) look() []place {
	r.mu.Lock()
	defer r.mu.Unlock()
	for rank, known := range r.places {
		if known == notSeen && r.board.has(r.job, rank, hasArrived) {
			r.places[rank] = onAnotherCard
		}
		if known != onThisCard && r.board.has(r.job, rank, r.card) {
			r.places[rank] = onThisCard
		}
	}
	return slices.Clone(r.places)
}

// Correct reads the board afresh, and changes a guess only as far as the ranks that have been seen prove it wrong. It
// does not block.
func (r *Roll) Correct(guess Sharing) Sharing {
	places := r.look()
	count := map[place]int{}
	for _, p := range places {
		count[p]++
	}
	seen, missing := count[onThisCard], count[notSeen]
	if missing == 0 {
		return Sharing{Ranks: seen, Reason: fmt.Sprintf("the node's %d ranks have compared their cards", len(places))}
	}
	guess.Ranks = min(max(guess.Ranks, seen), seen+missing)
	guess.Reason += fmt.Sprintf(" (no card is known yet for %d of the node's %d ranks)", missing, len(places))
	return guess
}
