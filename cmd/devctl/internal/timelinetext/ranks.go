package timelinetext

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

// rankWarning says if the files are not those of one whole job. A glob also finds the files of an earlier, larger job.
func rankWarning(r *timeline.Report) string {
	var ranked []int // indexes into Sources
	present := map[int]bool{}
	for i, s := range r.Sources {
		if s.Rank >= 0 {
			ranked, present[s.Rank] = append(ranked, i), true
		}
	}
	if len(ranked) == 0 {
		return ""
	}
	newest := slices.MaxFunc(ranked, func(a, b int) int { return cmp.Compare(r.Sources[a].Start, r.Sources[b].Start) })
	job := r.Sources[newest]
	for _, i := range ranked {
		if s := r.Sources[i]; s.Ranks != job.Ranks || s.Spans > 0 && s.Rank != job.Rank && s.End < job.Start {
			return fmt.Sprintf("%s seems to be of an earlier run than %s, so the figures mix the two.",
				SourceLabel(r, i), SourceLabel(r, newest))
		}
	}
	if len(present) < job.Ranks {
		return fmt.Sprintf("this is only %d of the job's %d ranks; give every rank's file.", len(present), job.Ranks)
	}
	return ""
}

// ranksWaitAlike tells whether even the rank that waits least waits over half as long as the others. Then they take
// turns at being late, and moving work between them would not help.
func ranksWaitAlike(r *timeline.Report) bool {
	return r.SlowestRank != nil && 2*r.SlowestRank.Waited > r.SlowestRank.OthersWaited
}

func slowestRank(r *timeline.Report) string {
	s, steps := r.SlowestRank, time.Duration(max(r.Breakdown.Steps, 1))
	least, others := ui.Duration(s.Waited/steps), ui.Duration(s.OthersWaited/steps)
	if ranksWaitAlike(r) {
		return fmt.Sprintf("No rank is the slowest. Rank %d waits least, for %s a step, and the others for %s on "+
			"average.", s.Rank, least, others)
	}
	return fmt.Sprintf("Slowest rank: %d. It waits for the others for %s a step, and they for %s on average.",
		s.Rank, least, others)
}
