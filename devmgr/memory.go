package devmgr

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// Trim gives the driver every chunk and slab of memory, device and pinned, that no buffer has a part of, including
// pool.initial. It waits for queued work that still uses freed buffers.
func (d *Device) Trim() error { return d.onPools("Trim", (*bufpool.Pool).Trim) }

// Seal proves that a time step is clean. Call it after warm-up: from then on, an allocation that would have to call
// the driver fails with an error that matches ErrSealed and names its call site.
func (d *Device) Seal() error {
	return d.onPools("Seal", func(p *bufpool.Pool) error { p.Seal(); return nil })
}

// Unseal lets the pools grow again.
func (d *Device) Unseal() {
	d.core().Memory.Unseal()
	d.core().Pinned.Unseal()
}

func (d *Device) onPools(op string, f func(*bufpool.Pool) error) error {
	if err := d.manager.core().Calls.Enter(); err != nil {
		return d.wrap(op, err)
	}
	defer d.manager.core().Calls.Leave()
	return d.wrap(op, errors.Join(f(d.core().Memory), f(d.core().Pinned)))
}

// AvailableMemory is the driver's estimate of the bytes that nobody has taken, or -1 if it gives none, as OpenCL's
// drivers do but for AMD's.
func (d *Device) AvailableMemory() (int64, error) {
	if err := d.manager.core().Calls.Enter(); err != nil {
		return 0, d.wrap("AvailableMemory", err)
	}
	defer d.manager.core().Calls.Leave()
	bytes, err := d.core().Driver.Available()
	return bytes, d.wrap("AvailableMemory", err)
}

// explain turns a pool's refusal into one that tells the user what to do, and enters it in pool.log.
func (d *Device) explain(err error, size int64, pinned bool) error {
	if errors.Is(err, ErrSealed) {
		d.logRefusal(size, pinned)
		return fmt.Errorf("%s of %s memory at %s: %w",
			bufpool.FormatBytes(size), engine.MemoryKind(pinned), callSite(), err)
	}
	refusal, isShortage := errors.AsType[*bufpool.OutOfMemoryError](err)
	if addresses, ok := errors.AsType[*engine.AddressError](err); ok {
		refusal = &bufpool.OutOfMemoryError{Requested: size, Stats: d.core().Memory.Stats(), Refusal: addresses.Cause}
	} else if !isShortage {
		return err
	}
	d.logRefusal(size, pinned)
	s := refusal.Stats
	e := &OutOfMemoryError{
		Pinned: pinned, Requested: refusal.Requested, Live: s.Live, Waiting: s.Waiting, Limit: s.Limit,
		Cached: max(0, s.Reserved-s.Live-s.Waiting), Driver: refusal.Refusal,
	}
	for _, site := range liveSites(d.Sites()) {
		if site.Pinned == pinned {
			e.Sites = append(e.Sites, site)
		}
	}
	e.advice = d.advise(e)
	if sharing := d.core().Plan.Sharing.Advice(e.Driver != nil); sharing != "" && !pinned {
		e.advice += "; " + sharing
	}
	return e
}

func (d *Device) advise(e *OutOfMemoryError) string {
	setting, options := "pool.max", d.core().Plan.Memory
	if e.Pinned {
		setting, options = "pinned.max", d.core().Plan.Pinned
	}
	switch {
	case !e.Pinned && e.Requested > d.info.Memory-e.Live:
		return "the device has only " + bufpool.FormatBytes(d.info.Memory) +
			", so no pool.max can help: free buffers sooner or use more devices"
	case e.Driver != nil && options.PageSize == 0 && options.MaxSlab != 0 && e.Requested > options.MaxSlab:
		return "divide the data among several buffers"
	case e.Driver != nil && d.core().FewAddresses() && d.manager.core().Config.Pool.Growth == config.GrowthPages:
		return "the process has too few addresses for pages: " + engine.AddressAdvice
	case e.Driver != nil && d.core().FewAddresses():
		return "the process is short of addresses: raise ulimit -v, or free buffers sooner"
	case e.Driver != nil:
		return "another process, pool or library has the rest: lower its " + setting + " or trim it"
	case e.Requested > e.Limit-e.Live && e.Pinned && d.core().Plan.PinnedLowered != "":
		return d.core().Plan.PinnedLowered + "; free buffers sooner"
	case e.Requested > e.Limit-e.Live:
		return "raise " + setting + " or free buffers sooner"
	case e.Requested > e.Limit-e.Live-e.Waiting:
		return "release exports and close graphs, or raise " + setting
	case !e.Pinned && d.info.PageSize != 0 && d.manager.core().Config.Pool.Growth == config.GrowthSlabs:
		return "the free memory is in pieces: set pool.growth to pages, or raise pool.max"
	}
	return "the free memory is in pieces: raise " + setting + ", or allocate long-lived buffers first"
}
