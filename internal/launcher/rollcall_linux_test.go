package launcher

import (
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// rollOf is a rank that has not yet arrived. It has a board of its own, as a process would.
func rollOf(t require.TestingT, job, card string, ranks int) *Roll {
	b, err := openBoard()
	require.NoError(t, err)
	return &Roll{board: b, job: job, card: card, places: make([]place, ranks)}
}

// end takes a rank's notices down, as the end of its process would.
func (r *Roll) end() { _ = r.board.directory.Close() }

// count corrects the guess that all of the node's ranks share the card.
func (r *Roll) count() int { return r.Correct(Sharing{Ranks: len(r.places), Assumed: true}).Ranks }

func TestRanksThatComeInAnyOrderNeverCountTooFew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cards := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 8).Draw(t, "cards")
		sharers, ranks := map[string]int{}, make([]int, len(cards))
		for rank, card := range cards {
			sharers[card]++
			ranks[rank] = rank
		}
		job := rand.Text()
		var arrived []*Roll
		for _, rank := range rapid.Permutation(ranks).Draw(t, "order") {
			r := rollOf(t, job, cards[rank], len(cards))
			defer r.end()
			require.NoError(t, r.call(rank, time.Now())) // each gives up waiting before the next comes
			arrived = append(arrived, r)
			for _, r := range arrived {
				assert.GreaterOrEqual(t, r.count(), sharers[r.card])
			}
		}
		for _, r := range arrived {
			found := r.Correct(Sharing{Ranks: 1, Assumed: true})
			assert.Equal(t, sharers[r.card], found.Ranks)
			assert.False(t, found.Assumed)
		}
	})
}

func TestRanksThatEndAtOnceAreStillCounted(t *testing.T) {
	job, cards := rand.Text(), []string{"a", "b", "a", "c", "d", "a"}
	counts := make([]int, len(cards))
	var ranks sync.WaitGroup
	for rank, card := range cards {
		r := rollOf(t, job, card, len(cards))
		ranks.Go(func() {
			defer r.end()
			assert.NoError(t, r.call(rank, time.Now().Add(time.Minute)))
			counts[rank] = r.count()
		})
	}
	ranks.Wait()
	assert.Equal(t, []int{3, 1, 3, 1, 1, 3}, counts)
}

func TestOnlyALivingRankOfTheSameJobIsBelieved(t *testing.T) {
	job := rand.Text()
	arrive := func(job string, rank int, card string) *Roll {
		r := rollOf(t, job, card, 2)
		t.Cleanup(r.end)
		require.NoError(t, r.call(rank, time.Now()))
		return r
	}
	arrive(job, 1, "b").end()
	arrive("another "+job, 1, "b")
	first := arrive(job, 0, "a")
	assert.Equal(t, 2, first.count())
	const reason = "guessed (no card is known yet for 1 of the node's 2 ranks)"
	assert.Equal(t, Sharing{Ranks: 1, Reason: reason, Assumed: true},
		first.Correct(Sharing{Ranks: 1, Reason: "guessed", Assumed: true}))

	second := arrive(job, 1, "b")
	assert.Equal(t, 1, first.count())
	second.end()
	assert.Equal(t, 1, first.count())
	arrive(job, 1, "a")
	assert.Equal(t, 2, first.count(), "the rank's script has started another program, on this card")
}
