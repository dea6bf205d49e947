package timeline

import (
	"cmp"
	"slices"
	"time"
)

// SlowestRank is the rank that the others wait for, which is the one that waits least itself. It exists where at least
// two ranks had work in the steps, and one of them waited for another.
type SlowestRank struct {
	Source int           `json:"source"` // an index into Report.Sources
	Rank   int           `json:"rank"`
	Waited time.Duration `json:"waited_ns"` // for other ranks, in the time that a Breakdown covers
	// OthersWaited is the mean of that time over the other ranks.
	OthersWaited time.Duration `json:"others_waited_ns"`
}

// isMessaging finds the host's spans that divide the time of messages. They are mostly those of a thread of the
// library's, so unlike the host's other spans they do not show that the program was blocked.
func isMessaging(s *Span) bool {
	return s.Kind.timedOnHost() && (s.Cause == CauseMPI || s.Cause == CauseRank)
}

// behindMessages gives the reason beneath one for which work may have been held back by messages at t.
func (h *hostIndex) behindMessages(reason Reason, t, limit time.Duration) (Reason, time.Duration) {
	switch reason {
	case ReasonMPI, ReasonEventWait, ReasonOrderWait, ReasonHostWait, ReasonHostBusy:
		beneath, until := h.messaging.at(t)
		return cmp.Or(beneath, reason), min(limit, until)
	}
	return reason, limit
}

func slowestRank(windows []*window) *SlowestRank {
	var ranks []SlowestRank
	var total time.Duration
	for _, w := range windows {
		d := w.devices[0]
		waited := d.host.messaging.of(ReasonRankWait).overlap(&w.timeSet)
		ranks = append(ranks, SlowestRank{Source: d.report.Source, Rank: d.report.Rank, Waited: waited})
		total += waited
	}
	if len(ranks) < 2 || total == 0 {
		return nil
	}
	slowest := slices.MinFunc(ranks, func(a, b SlowestRank) int { return cmp.Compare(a.Waited, b.Waited) })
	slowest.OthersWaited = (total - slowest.Waited) / time.Duration(len(ranks)-1)
	return &slowest
}
