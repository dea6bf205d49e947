package group

import (
	"cmp"

	"github.com/gpuyard/gpuyard/internal/engine"
)

// Batch is [devmgr.Queue.Batch] on every queue of the group. Each submits what it holds whenever another must wait for
// it, so the gain is in the runs of launches between exchanges and reductions.
func (g *Group) Batch(f func() error) error {
	const call = "group.Batch"
	if err := g.check(); err != nil {
		return g.conclude(call, err)
	}
	if f == nil {
		return wrap(call, errNilFunction)
	}
	fErr, err := engine.Batch(g.cores, f)
	return cmp.Or(fErr, g.conclude(call, err))
}
