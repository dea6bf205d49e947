package doctor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/launcher"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// checkRank says all that concerns this rank in one line, since a launcher interleaves the lines of its ranks. It names
// a card by its identity too: ranks that are bound to different cards all call theirs device 0.
func (r *Report) checkRank(cfg config.Config) {
	job, err := launcher.Detect()
	if err != nil {
		return
	}
	plans, err := selection.NewMachine(cfg).Plan()
	if err != nil {
		return // the check of the selection has said why
	}
	var cards []string
	for parts := range slices.Chunk(plans, cfg.Split) {
		p := parts[0]
		cards = append(cards, fmt.Sprintf("%s (%s), pool limit %s", p.Device, cmp.Or(p.Info.UUID, p.Info.PCI, p.Info.Name),
			ui.Bytes(p.Limit()*int64(cfg.Split))))
	}
	status, sharing := OK, plans[0].Sharing
	if sharing.Assumed {
		status = Remark
	}
	host, _ := os.Hostname()
	why := cmp.Or(sharing.Note, "host devices belong to their process")
	r.add("rank", status, fmt.Sprintf("%d under %s, local rank %d on %s: %s; %s", job.Rank, job.Launcher, job.Local,
		cmp.Or(host, "this node"), strings.Join(cards, "; "), why), "")
}
