package selection

import (
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/launcher"
)

const ranksKey = "ranks_per_device"

// Sharing is how many processes are taken to use a device. It is zero outside a parallel job.
type Sharing struct {
	Ranks   int
	Assumed bool   // the launcher's variables allow another count
	Note    string // the count and the reason, in words
}

// forThisRank keeps the devices that this process opens, and counts the ranks that use each.
func (m *Machine) forThisRank(all []Device) (own []Device, s Sharing, err error) {
	job, err := launcher.Detect()
	own = all
	if m.cfg.Devices.LocalRank {
		if err != nil {
			return nil, Sharing{}, fmt.Errorf("devices is local-rank: %w", err)
		}
		own = []Device{all[job.Device(len(all))]}
		m.note(fmt.Sprintf("local rank %d, from %s, uses %s", job.Local, job.Variable, own[0]))
	}
	var sharing launcher.Sharing
	switch {
	case m.cfg.RanksPerDevice != 0:
		sharing = launcher.Sharing{Ranks: m.cfg.RanksPerDevice, Reason: ranksKey + " says so"}
	case err != nil || own[0].Info.Backend == backend.Host: // host devices belong to their process
		return own, Sharing{}, nil
	case m.cfg.Devices.LocalRank && !own[0].Info.GPU: // launchers bind only GPUs
		sharing = job.Dealt(len(all))
	case m.cfg.Devices.LocalRank:
		sharing = job.Sharing(len(all))
	case job.Local == 0 && job.LocalSize <= 1:
		return own, Sharing{Ranks: 1, Note: "it is the only rank on its node"}, nil
	default:
		sharing = launcher.Sharing{Ranks: 1, Reason: "devices is not local-rank", Assumed: true}
	}
	s = Sharing{Ranks: sharing.Ranks, Assumed: sharing.Assumed, Note: describeSharing(sharing, own)}
	m.note(s.Note)
	return own, s, nil
}

func describeSharing(s launcher.Sharing, own []Device) string {
	device := "each device"
	if len(own) == 1 {
		device = own[0].String()
	}
	text := fmt.Sprintf("%d ranks share %s, and divide a percentage pool.max", s.Ranks, device)
	if s.Ranks == 1 {
		text = fmt.Sprintf("this rank has %s to itself", device)
	}
	if s.Assumed {
		return fmt.Sprintf("assuming that %s, because %s; %s overrides this", text, s.Reason, ranksKey)
	}
	return text + ", because " + s.Reason
}

// Advice is for a pool that has run out of device memory. It is empty unless a wrong count of ranks could be the
// cause. refusedByDriver says that the device was full before the pool reached its limit.
func (s Sharing) Advice(refusedByDriver bool) string {
	switch {
	case refusedByDriver && s.Ranks > 0:
		return fmt.Sprintf("if more ranks than %d use this device, set %s", s.Ranks, ranksKey)
	case !refusedByDriver && s.Ranks > 1:
		return fmt.Sprintf("a percentage pool.max is divided among %d ranks: if fewer use this device, set %s",
			s.Ranks, ranksKey)
	}
	return ""
}
