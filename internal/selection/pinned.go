package selection

import (
	"fmt"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
)

// mostPinned is what all of a node's pinned pools may take of its memory. The system cannot reclaim a pinned page, so
// it kills a process when the rest runs out.
var mostPinned = config.Percent(80)

// pinnedSizes is the size of each pinned pool of a process.
type pinnedSizes struct {
	limit, initial int64
	lowered        string // why the limit is below pinned.max; empty if it is not
}

// sizePinned fits the pinned pools of a process's devices, and those of the node's other ranks, into the host's memory.
func (m *Machine) sizePinned(devices, ranks int) (pinnedSizes, error) {
	cfg, size := m.cfg.Pinned, bufpool.FormatBytes
	p := pinnedSizes{limit: cfg.Max.Of(m.hostMemory), initial: cfg.Initial.Of(m.hostMemory)}
	if p.initial > min(p.limit, m.hostMemory) {
		return p, fmt.Errorf("pinned.initial is %s, pinned.max %s and the host's memory %s",
			size(p.initial), size(p.limit), size(m.hostMemory))
	}
	total := max(mostPinned.Of(m.hostMemory), min(p.limit, m.hostMemory))
	lower := func(key string, bytes *int64, pools int) (why string) {
		if *bytes <= total/int64(pools) {
			return ""
		}
		*bytes = total / int64(pools)
		return fmt.Sprintf("%s is lowered to %s, so that the node's pinned pools (%d) keep within %s of its %s",
			key, size(*bytes), pools, size(total), size(m.hostMemory))
	}
	if why := lower("pinned.initial", &p.initial, devices*ranks); why != "" {
		m.warn(why)
	}
	if !cfg.Max.IsShare() {
		ranks = 1 // bytes are each rank's own, which is how a job in which few ranks open a device gives those more
	}
	p.lowered = lower("pinned.max", &p.limit, devices*ranks)
	if p.lowered != "" && cfg.Max != config.Default().Pinned.Max { // nobody chose the default
		m.note(p.lowered)
	}
	return p, nil
}
