package selection

import (
	"cmp"
	"fmt"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/launcher"
)

// MinGuard is the fewest bytes that the debug setting puts on each side of a buffer.
const MinGuard = 256

// Plan is a device to open, and the sizes of its pools.
type Plan struct {
	Device
	Memory, Pinned bufpool.Options
	Sharing        Sharing
	// PinnedLowered says why the pinned pool's limit is below pinned.max. It is empty if it is not.
	PinnedLowered string
}

// Limit is the most device memory that the pool may hold now.
func (p Plan) Limit() int64 {
	if p.Memory.Allowance != nil {
		return p.Memory.Allowance()
	}
	return p.Memory.Limit
}

// Plan has an entry for each logical device. Its error may come with all of them, if only the limits are wrong. In a
// parallel job, a process's first Plan may wait a few seconds for the node's other ranks.
func (m *Machine) Plan() ([]Plan, error) {
	chosen, err := m.selected()
	if err != nil {
		return nil, err
	}
	return m.plan(chosen)
}

func (m *Machine) plan(selected []Device) (plans []Plan, problem error) {
	own := selected
	job, err := launcher.Detect()
	if m.cfg.Devices.LocalRank {
		if err != nil {
			return nil, fmt.Errorf("devices is local-rank: %w", err)
		}
		if own, err = m.deal(job, selected); err != nil {
			return nil, err
		}
	}
	sharing := m.share(job, own, len(selected))
	pinned, pinnedErr := m.sizePinned(len(own)*m.cfg.Split, max(job.LocalRanks(), m.cfg.RanksPerDevice))
	for _, d := range own {
		if d.Info.Caveat != "" {
			m.warn(fmt.Sprintf("using %s %q, though %s", d, d.Info.Name, d.Info.Caveat))
		}
		p := Plan{Device: d, Sharing: sharing, Pinned: m.pinnedPool(d, pinned), PinnedLowered: pinned.lowered}
		p.Memory, err = m.devicePool(d, own, sharing)
		if err = cmp.Or(err, pinnedErr); err != nil && problem == nil {
			problem = errclass.Invalidf("the configuration does not fit %s %q: %v", d, d.Info.Name, err)
		}
		for range m.cfg.Split {
			plans = append(plans, p)
		}
	}
	return plans, problem
}

// devicePool describes the pool of each logical device that is made of d, which is one of the process's own devices.
func (m *Machine) devicePool(d Device, own []Device, sharing Sharing) (bufpool.Options, error) {
	cfg, info, size := m.cfg.Pool, d.Info, bufpool.FormatBytes
	var drivers int // through which this process opens the card
	for _, other := range own {
		if d.SameCard(other) {
			drivers++
		}
	}
	part := func(s config.Size, ranks int) int64 {
		if s.IsShare() {
			return s.Of(info.Memory) / int64(drivers*max(ranks, 1))
		}
		return s.Of(info.Memory)
	}
	ranks, split := sharing.now().Ranks, int64(m.cfg.Split)
	limit, initial := part(cfg.Max, ranks), part(cfg.Initial, ranks)
	o := bufpool.Options{
		Limit: limit / split, Initial: initial / split, Alignment: info.Alignment, MaxSlab: info.MaxAllocation,
		Padding: m.padding(d), PageSize: m.pageSize(d), AliasesChunks: info.AliasesChunks,
	}
	if sharing.roll != nil {
		o.Allowance = func() int64 { return part(cfg.Max, sharing.now().Ranks) / split }
		if sharing.Assumed { // the ranks that are missing may all turn up on other cards
			o.Limit = part(cfg.Max, 1) / split
		}
	}
	switch {
	case limit > info.Memory:
		return o, fmt.Errorf("pool.max is %s and the device has %s", size(limit), size(info.Memory))
	case initial > limit:
		return o, fmt.Errorf("pool.initial is %s and pool.max only %s", size(initial), size(limit))
	case cfg.Growth == config.GrowthPages && info.PageSize == 0:
		return o, fmt.Errorf("pool.growth is %s and the device cannot map pages; use auto or slabs", cfg.Growth)
	}
	return o, nil
}

func (m *Machine) pinnedPool(d Device, sizes pinnedSizes) bufpool.Options {
	o := bufpool.Options{
		Limit: sizes.limit, Initial: sizes.initial, Alignment: d.Info.Alignment, Padding: m.padding(d), HostMemory: true,
	}
	if !d.Info.Unified {
		o.MaxSlab = d.Info.MaxAllocation
	}
	return o
}

func (m *Machine) padding(d Device) int64 {
	if !m.cfg.Debug {
		return 0
	}
	return 2 * max(MinGuard, d.Info.Alignment)
}

// pageSize is 0 for a pool that grows by slabs. MPI and UCX ask a GPU's driver which allocation a buffer lies in. For
// mapped pages the answer is one chunk, so they cut short or refuse a buffer that spans two.
func (m *Machine) pageSize(d Device) int64 {
	if m.cfg.Pool.Growth == config.GrowthSlabs || d.Info.PageSize == 0 {
		return 0
	}
	if !d.Info.GPU {
		return d.Info.PageSize
	}
	switch why := launcher.MPI(); {
	case why != "" && m.cfg.Pool.Growth == config.GrowthAuto:
		m.note("pool.growth auto: using slabs, which CUDA-aware MPI needs, because " + why)
		return 0
	case why != "":
		m.warn(why + " and pool.growth is pages, so a CUDA-aware MPI may move wrong data; auto takes slabs")
	}
	return d.Info.PageSize
}
