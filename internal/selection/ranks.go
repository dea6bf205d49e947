package selection

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/gpuyard/gpuyard/internal/backends"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/launcher"
)

const ranksKey = "ranks_per_device"

// Sharing is how many processes use a device. It is zero outside a parallel job.
type Sharing struct {
	Assumed bool   // neither the launcher nor the ranks themselves have settled the count
	Note    string // the count at the time of planning and the reason, in words

	guess launcher.Sharing
	roll  *launcher.Roll // corrects the guess, unless nil
}

// now may differ from call to call, as ranks come late. It does not block.
func (s Sharing) now() launcher.Sharing {
	if s.roll == nil {
		return s.guess
	}
	return s.roll.Correct(s.guess)
}

// deal gives a rank its own among the visible devices. They are taken in runs of devices_per_rank, and the runs are
// dealt out to the node's ranks in turn.
func (m *Machine) deal(job launcher.Job, visible []Device) ([]Device, error) {
	each := max(m.cfg.DevicesPerRank, 1)
	if each > len(visible) {
		return nil, fmt.Errorf("%w: devices_per_rank is %d, and this rank sees only %s", errclass.ErrNoDevice, each,
			english.Plural(len(visible), "device", ""))
	}
	own := visible[job.Device(len(visible)/each)*each:][:each]
	var names []string
	for _, d := range own {
		names = append(names, d.String())
	}
	m.note(fmt.Sprintf("local rank %d, from %s, uses %s", job.Local, job.Variable, english.WordSeries(names, "and")))
	return own, nil
}

// share counts the ranks that use each of own, which this process takes from among some visible devices. Job is zero
// if no launcher started the process. It may wait for the node's other ranks.
func (m *Machine) share(job launcher.Job, own []Device, visible int) (s Sharing) {
	first := own[0].Info
	switch {
	case m.cfg.RanksPerDevice != 0:
		s.guess = launcher.Sharing{Ranks: m.cfg.RanksPerDevice, Reason: ranksKey + " says so"}
	case job.Launcher == "" || backends.Named(first.Backend).Simulated:
		return Sharing{}
	case m.cfg.Devices.LocalRank && !first.GPU: // launchers bind only GPUs
		s.guess = job.Dealt(visible, len(own))
	case m.cfg.Devices.LocalRank:
		s.guess = job.Sharing(visible, len(own))
	case job.LocalRanks() == 1:
		return Sharing{guess: launcher.Sharing{Ranks: 1}, Note: "it is the only rank on its node"}
	default:
		s.guess = launcher.Sharing{Ranks: 1, Reason: "devices is not local-rank", Assumed: true}
	}
	// A rank that opens several cards usually works on one of them, so it has nothing to tell the others. If they were
	// dealt to it, though, the first stands for them all.
	known := len(own) == 1 || m.cfg.Devices.LocalRank
	card, divides := cmp.Or(first.UUID, first.PCI), m.cfg.Pool.Max.IsShare() || m.cfg.Pool.Initial.IsShare()
	if s.guess.Assumed && divides && job.LocalRanks() > 1 && known && first.GPU && card != "" {
		if roll, err := job.CallRoll(card, m.patience); err != nil {
			s.guess.Reason += fmt.Sprintf(" (the ranks cannot compare their cards: %v)", err)
		} else {
			s.roll = roll
		}
	}
	now := s.now()
	s.Assumed, s.Note = now.Assumed, describeSharing(now, own)
	m.note(s.Note)
	return s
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
	switch ranks := s.now().Ranks; {
	case refusedByDriver && ranks > 0:
		return fmt.Sprintf("if more ranks than %d use this device, set %s", ranks, ranksKey)
	case !refusedByDriver && ranks > 1:
		return fmt.Sprintf("a percentage pool.max is divided among %d ranks: if fewer use this device, set %s",
			ranks, ranksKey)
	}
	return ""
}
