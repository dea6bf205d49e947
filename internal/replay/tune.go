package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/trace"
)

const (
	// Step is the unit of a tuned size: one page.
	Step = 2 << 20
	// maxTuned is beyond any device, and far from overflow.
	maxTuned = 16 << 40
	// provingPasses shows that the size also serves a program that does the logged work again.
	provingPasses = 3
	// Below a size that fails, a smaller one may work by luck of placement. The search for one ends after about
	// scanEvents events, with trialEvents standing for the cost of opening a device.
	scanEvents  = 20_000_000
	trialEvents = 5_000
	// statsEvery is the events between a trial's looks at whether the pool has grown.
	statsEvery = 128
)

// Tuning is the smallest pool that serves each of some logs. Its JSON keys are stable.
type Tuning struct {
	Summary              // of the log with the highest peak
	Logs    []LogSummary `json:"logs"` // in the order given
	Pool    TunedPool    `json:"pool"`
	// Split is how many logical devices divide the pool, each of which gets enough for any of the logs.
	Split int `json:"split"`
	// Exhaustive means that every smaller multiple of Step was ruled out. Otherwise the next one down was.
	Exhaustive bool `json:"exhaustive"`
	Trials     int  `json:"trials"`
}

// Log is a trace and the name of its file.
type Log struct {
	Path  string
	Trace trace.Trace
}

// LogSummary describes one of the logs.
type LogSummary struct {
	Path string `json:"path"`
	Summary
	// FatalRequest is the largest failed request that ended the logged run, or 0. The pool is sized to serve it.
	FatalRequest int64 `json:"fatal_request_bytes"`
	// SurvivedRequest is the largest failed request after which the run went on, or 0. The pool is not sized for it.
	SurvivedRequest int64 `json:"survived_request_bytes"`
}

func (l Log) summarise() LogSummary {
	s := LogSummary{Path: l.Path, Summary: summarise(l.Trace)}
	for _, f := range l.Trace.Failures {
		if f.Fatal {
			s.FatalRequest = max(s.FatalRequest, f.Size)
		} else {
			s.SurvivedRequest = max(s.SurvivedRequest, f.Size)
		}
	}
	return s
}

// TunedPool is part of a configuration's pool section.
type TunedPool struct {
	Initial config.Size `json:"initial"`
	Max     config.Size `json:"max"`
	Growth  string      `json:"growth"`
}

// YAML gives the settings as a configuration file.
func (p TunedPool) YAML() string {
	text := fmt.Sprintf("pool:\n  initial: %s\n  max: %s\n", p.Initial, p.Max)
	if p.Growth != config.GrowthAuto {
		text += fmt.Sprintf("  growth: %s\n", p.Growth)
	}
	return text
}

// Tune finds the smallest pool that serves any one of the logs with no call for memory after Open, and proves it with
// Run. It works on the host backend, heeds cfg's pool.growth and split, and blocks meanwhile.
func Tune(ctx context.Context, cfg config.Config, logs []Log, progress func(string)) (Tuning, error) {
	tuning := Tuning{Split: cfg.Split}
	s := search{ctx: ctx, progress: progress, cfg: config.Default()}
	for i, l := range logs {
		summary := l.summarise()
		if tuning.Logs = append(tuning.Logs, summary); i == 0 || summary.PeakLive > tuning.PeakLive {
			tuning.Summary = summary.Summary
		}
		s.logs = append(s.logs, Log{l.Path, withFatalRequests(l.Trace)})
	}
	slices.SortStableFunc(s.logs, func(a, b Log) int { return cmp.Compare(b.Trace.PeakLive, a.Trace.PeakLive) })
	if len(logs) == 0 || s.logs[0].Trace.PeakLive == 0 {
		return Tuning{}, errors.New("replay: the trace allocates nothing, so it says nothing about the pool's size")
	}
	s.cfg.Pool.Growth = Simulate(cfg, config.Size{}).Pool.Growth
	steps, exhaustive, err := s.smallest()
	if err != nil {
		return Tuning{}, err
	}
	s.cfg.Split = cfg.Split
	tuned := s.sized(steps * int64(cfg.Split))
	for _, l := range s.logs {
		proof, err := Run(ctx, tuned, l.Trace, provingPasses, func(doing string) { progress("proving it: " + doing) })
		if err != nil {
			return Tuning{}, err
		}
		if !proof.Fits || slices.ContainsFunc(proof.Passes, func(p Pass) bool { return p.DriverAllocations != 0 }) {
			return Tuning{}, fmt.Errorf("replay: a pool of %s served %s once, and grew when that was tried again",
				tuned.Pool.Max, l.Path)
		}
	}
	tuning.Exhaustive, tuning.Trials = exhaustive, s.trials
	tuning.Pool = TunedPool{Initial: tuned.Pool.Initial, Max: tuned.Pool.Max, Growth: tuned.Pool.Growth}
	return tuning, nil
}

// search tries sizes, which it counts in steps.
type search struct {
	ctx      context.Context
	cfg      config.Config
	logs     []Log // the highest peak first, since that log is the likeliest to end a trial
	progress func(string)
	trials   int
}

func (s *search) sized(steps int64) config.Config {
	size := config.Bytes(steps * Step)
	cfg := Simulate(s.cfg, size)
	cfg.Pool.Initial, cfg.Pool.Max = size, size
	return cfg
}

func (s *search) smallest() (steps int64, exhaustive bool, err error) {
	largest := s.logs[0].Trace
	floor := (largest.PeakLive-1)/Step + 1
	fails, works := floor-1, floor
	for stride := int64(1); ; stride *= 2 {
		served, err := s.serves(works)
		if err != nil {
			return 0, false, err
		}
		if served {
			break
		}
		fails, works = works, works+stride
	}
	for works-fails > 1 {
		middle := (fails + works) / 2
		if served, err := s.serves(middle); err != nil {
			return 0, false, err
		} else if served {
			works = middle
		} else {
			fails = middle
		}
	}
	cost := 0
	for _, l := range s.logs {
		cost += len(l.Trace.Events) + trialEvents*max(l.Trace.Streams/16, 1)
	}
	end := min(fails, floor+int64(scanEvents/cost))
	for steps = floor + 1; steps < end; steps++ {
		if served, err := s.serves(steps); served || err != nil {
			return steps, true, err
		}
	}
	return works, steps >= fails, nil
}

func (s *search) serves(steps int64) (bool, error) {
	if steps > maxTuned/Step {
		return false, fmt.Errorf("replay: the trace needs more than %s, which is the most that can be tuned",
			config.Bytes(maxTuned))
	}
	cfg := s.sized(steps)
	s.trials++
	s.progress(fmt.Sprintf("trial %d: %s", s.trials, cfg.Pool.Max))
	for _, l := range s.logs {
		if served, err := s.servesLog(cfg, l.Trace); !served {
			return false, err
		}
	}
	return true, nil
}

// servesLog stops soon after the pool's first call for memory. Sealing would not do: a sealed pool searches harder than
// the user's will.
func (s *search) servesLog(cfg config.Config, t trace.Trace) (served bool, err error) {
	p, err := newPlayer(cfg, t)
	if err != nil {
		return false, err
	}
	served = true
	for pass := 0; pass < provingPasses && served; pass++ {
		for first := 0; first < len(t.Events) && served; first += statsEvery {
			err = p.play(s.ctx, first, min(first+statsEvery, len(t.Events)))
			served = err == nil && p.device.Stats().Device.Misses == 0
		}
		err = cmp.Or(err, p.freeTheRest())
	}
	if errors.Is(err, devmgr.ErrOutOfMemory) {
		err = nil
	}
	err = errors.Join(err, p.close())
	return served && err == nil, err
}
