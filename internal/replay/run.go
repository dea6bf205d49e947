package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// coldPasses is how many passes are left out of the warm time: the first grows the pool, and the second its tables.
const coldPasses = 2

// Summary describes a trace.
type Summary struct {
	Format    string `json:"format"`
	Events    int    `json:"events"`
	Buffers   int    `json:"buffers"`
	Streams   int    `json:"streams"`
	Skipped   int    `json:"skipped"`
	Truncated bool   `json:"truncated"`
	PeakLive  int64  `json:"peak_live_bytes"`
}

func summarise(t trace.Trace) Summary {
	return Summary{
		Format: t.Format, Events: len(t.Events), Buffers: t.Buffers, Streams: t.Streams, Skipped: t.Skipped,
		Truncated: t.Truncated, PeakLive: t.PeakLive,
	}
}

// Result is what a replay measured. Its JSON keys are stable.
type Result struct {
	Summary
	Device devmgr.Info `json:"device"`
	Queues int         `json:"queues"`
	Limit  int64       `json:"limit_bytes"`

	Fits    bool     `json:"fits"`
	Failure *Failure `json:"failure"` // nil if it fits
	// LoggedFailures are the requests that failed in the run that wrote the log.
	LoggedFailures []LoggedFailure `json:"logged_failures"`

	// PeakReserved is of the first pass, on a fresh pool. WarmPeakReserved is of all passes, and is higher only
	// if a later one is placed differently, as it may be among slabs.
	PeakReserved     int64 `json:"peak_reserved_bytes"`
	WarmPeakReserved int64 `json:"warm_peak_reserved_bytes"`
	// NsPerPair is the median of the passes from the third on or, if there are fewer, that of the last.
	NsPerPair float64 `json:"ns_per_pair"`
	Passes    []Pass  `json:"passes"` // those that were completed
}

// Pass is one run through the trace.
type Pass struct {
	NsPerPair         float64 `json:"ns_per_pair"`
	DriverCalls       int64   `json:"driver_calls"`
	DriverAllocations int64   `json:"driver_allocations"`
	PeakReserved      int64   `json:"peak_reserved_bytes"` // since the pool was made
}

// Failure is the allocation that did not fit.
type Failure struct {
	Pass      int    `json:"pass"`
	Event     int    `json:"event"`
	Requested int64  `json:"requested_bytes"`
	Message   string `json:"message"`
	// Line is set if this is the request that ended the logged run. Event is then the place that it would have.
	Line int `json:"line,omitempty"`
}

// Run replays t a number of times on a fresh pool of the first device that cfg selects, and blocks meanwhile. It
// ignores pool.log and timeline.file, and tells progress what it is doing. A trace that does not fit is no error: the
// result says so.
func Run(ctx context.Context, cfg config.Config, t trace.Trace, passes int, progress func(string)) (Result, error) {
	if passes < 1 {
		return Result{}, fmt.Errorf("replay: %d passes are too few", passes)
	}
	progress("opening the device")
	p, err := newPlayer(cfg, t)
	if err != nil {
		return Result{}, err
	}
	r := Result{
		Summary: summarise(t), Device: p.device.Info(), Queues: min(t.Streams, MaxQueues), Passes: []Pass{},
		LoggedFailures: []LoggedFailure{},
	}
	for err == nil && len(r.Passes) < passes {
		progress(fmt.Sprintf("pass %d of %d", len(r.Passes)+1, passes))
		err = r.addPass(ctx, p)
	}
	var refused *EventError
	if unfounded := cannotSimulate(r.Device, err); unfounded != nil {
		err = unfounded
	} else if errors.Is(err, devmgr.ErrOutOfMemory) && errors.As(err, &refused) {
		r.Failure, err = &Failure{
			Pass: refused.Pass, Event: refused.Event, Requested: t.Events[refused.Event-1].Size,
			Message: poolsWords(refused.Err),
		}, nil
	}
	r.conclude(p.device.Stats().Device)
	if err = errors.Join(err, p.close()); err == nil && len(t.Failures) != 0 {
		progress("making the failed requests again")
		err = r.retryFailures(ctx, cfg, t)
	}
	r.Fits = r.Failure == nil
	return r, err
}

// cannotSimulate is an error if a host device was refused memory. It has all that its pool may ask for, so the refusal
// is the system's, and says nothing of the fit.
func cannotSimulate(device devmgr.Info, err error) error {
	shortage, ok := errors.AsType[*devmgr.OutOfMemoryError](err)
	if !ok || shortage.Driver == nil || device.Backend != config.BackendHost {
		return nil
	}
	return fmt.Errorf("replay: this process has too few addresses to simulate the device (see ulimit -v): %w",
		shortage.Driver)
}

func (r *Result) addPass(ctx context.Context, p *player) error {
	before, start := p.device.Stats(), time.Now()
	if err := p.pass(ctx); err != nil {
		return err
	}
	elapsed, after := time.Since(start), p.device.Stats()
	pass := Pass{
		DriverCalls: after.DriverCalls - before.DriverCalls, PeakReserved: after.Device.PeakReserved,
		DriverAllocations: after.DriverAllocations - before.DriverAllocations,
	}
	if r.Buffers != 0 {
		pass.NsPerPair = float64(elapsed) / float64(r.Buffers)
	}
	r.Passes = append(r.Passes, pass)
	return ctx.Err()
}

// poolsWords leaves out the call and the queue, which are the player's and not the traced program's.
func poolsWords(refusal error) string {
	if call, ok := errors.AsType[*devmgr.Error](refusal); ok {
		refusal = call.Err
	}
	return refusal.Error()
}

func (r *Result) conclude(pool devmgr.PoolStats) {
	r.Limit = pool.Limit
	r.PeakReserved, r.WarmPeakReserved = pool.PeakReserved, pool.PeakReserved
	if len(r.Passes) == 0 {
		return
	}
	r.PeakReserved = r.Passes[0].PeakReserved
	var times []float64
	for _, pass := range r.Passes[min(coldPasses, len(r.Passes)-1):] {
		times = append(times, pass.NsPerPair)
	}
	slices.Sort(times)
	r.NsPerPair = times[len(times)/2]
}

// Simulate turns cfg into that of one host device with so much memory, whose pool grows as that of cfg's own
// backend would.
func Simulate(cfg config.Config, memory config.Size) config.Config {
	name := cfg.Backend
	if list := cfg.Devices.List; len(list) != 0 && list[0].Backend != "" {
		name = list[0].Backend
	}
	if name == config.BackendOpenCL && cfg.Pool.Growth == config.GrowthAuto {
		cfg.Pool.Growth = config.GrowthSlabs
	}
	cfg.Backend, cfg.Devices, cfg.Host = config.BackendHost, config.Devices{}, config.Host{Devices: 1, Memory: memory}
	cfg.Pinned = config.Default().Pinned // a trace has no pinned buffers, and the job's host may be a larger one
	return cfg
}
