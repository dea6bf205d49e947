package timeline

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimeForMessagesIsDividedBetweenMPIAndTheSlowRank(t *testing.T) {
	inMPI := on(HostLane, KindHostWait, 900, 1000).because(CauseMPI)
	quick := plant(1000, on(0, KindKernel, 0, 200), on(0, KindWait, 200, 1000).because(CauseMPI), inMPI,
		on(HostLane, KindHostWait, 200, 900).because(CauseRank).named("group.Dot waits for rank 1"))
	slow := plant(1000, on(0, KindKernel, 0, 900), on(0, KindWait, 900, 1000).because(CauseMPI), inMPI)
	slow.Rank = 1
	r := Analyze(quick, slow)

	// The last step ends with its kernel.
	assert.Equal(t, []Stall{{ReasonRankWait, 0, 9 * 700 * us}, {ReasonMPI, 0, 9 * 100 * us}},
		r.Breakdown.Devices[0].Lost)
	assert.Equal(t, []Stall{{ReasonMPI, 0, 9 * 100 * us}}, r.Breakdown.Devices[1].Lost)
	require.Equal(t, ReasonRankWait, r.Breakdown.LargestLoss.Reason)
	assert.Equal(t, "group.Dot waits for rank 1", r.Breakdown.LargestLoss.Name)
	assert.Equal(t, &SlowestRank{Source: 1, Rank: 1, OthersWaited: 9 * 700 * us}, r.SlowestRank)
	assert.Equal(t, 10*700*us, r.Sources[0].RankWait)
	assert.Equal(t, 10*100*us, r.Sources[0].InMPI)
	assert.Zero(t, r.Devices[0].HostWait, "the program itself was never blocked")
	assert.Nil(t, Analyze(quick).SlowestRank)
}
