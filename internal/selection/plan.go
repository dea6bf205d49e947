package selection

import (
	"fmt"

	"github.com/gpuyard/gpuyard/backend/host"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// MinGuard is the fewest bytes that the debug setting puts on each side of a buffer.
const MinGuard = 256

// Plan is a device to open, and the sizes of its pools.
type Plan struct {
	Device
	Memory, Pinned bufpool.Options
	Sharing        Sharing
}

// Plan has an entry for each logical device. Its error may come with all of them, if only the limits are wrong.
func (m *Machine) Plan() ([]Plan, error) {
	chosen, err := m.selected()
	if err != nil {
		return nil, err
	}
	return m.plan(chosen)
}

func (m *Machine) plan(selected []Device) (plans []Plan, problem error) {
	chosen, sharing, err := m.forThisRank(selected)
	if err != nil {
		return nil, err
	}
	for _, d := range chosen {
		sharers := 0
		for _, other := range chosen {
			if d.SameCard(other) {
				sharers += max(sharing.Ranks, 1)
			}
		}
		p, err := planPools(m.cfg, d, int64(sharers))
		if err != nil && problem == nil {
			problem = errclass.Invalidf("the configuration does not fit %s %q: %v", d, d.Info.Name, err)
		}
		p.Sharing = sharing
		for range m.cfg.Split {
			plans = append(plans, p)
		}
	}
	return plans, problem
}

func planPools(cfg config.Config, d Device, sharers int64) (Plan, error) {
	info, size := d.Info, bufpool.FormatBytes
	part := func(s config.Size) int64 {
		if s.IsShare() {
			return s.Of(info.Memory) / sharers
		}
		return s.Of(info.Memory)
	}
	limit, initial, split := part(cfg.Pool.Max), part(cfg.Pool.Initial), int64(cfg.Split)
	p := Plan{
		Device: d,
		Memory: bufpool.Options{
			Limit: limit / split, Initial: initial / split, Alignment: info.Alignment, MaxSlab: info.MaxAllocation,
			// A limit in bytes may be one that devctl tune found, which holds only for the placement that it tried.
			Segregate: cfg.Pool.Max.IsShare(), Concurrent: true,
		},
		Pinned: bufpool.Options{
			Limit: cfg.Pinned.Max.Of(host.TotalMemory()), Initial: cfg.Pinned.Initial.Of(host.TotalMemory()),
			Alignment: info.Alignment, HostMemory: true, Concurrent: true,
		},
	}
	if cfg.Debug {
		p.Memory.Padding = 2 * max(MinGuard, info.Alignment)
		p.Pinned.Padding = p.Memory.Padding
	}
	if !info.Unified {
		p.Pinned.MaxSlab = info.MaxAllocation
	}
	if cfg.Pool.Growth != config.GrowthSlabs {
		p.Memory.PageSize = info.PageSize
	}
	switch {
	case limit > info.Memory:
		return p, fmt.Errorf("pool.max is %s and the device has %s", size(limit), size(info.Memory))
	case initial > limit:
		return p, fmt.Errorf("pool.initial is %s and pool.max only %s", size(initial), size(limit))
	case p.Pinned.Initial > min(p.Pinned.Limit, host.TotalMemory()):
		return p, fmt.Errorf("pinned.initial is %s, pinned.max %s and the host's memory %s",
			size(p.Pinned.Initial), size(p.Pinned.Limit), size(host.TotalMemory()))
	case cfg.Pool.Growth == config.GrowthPages && info.PageSize == 0:
		return p, fmt.Errorf("pool.growth is %s and the device cannot map pages; use auto or slabs", cfg.Pool.Growth)
	}
	return p, nil
}
