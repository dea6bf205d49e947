package devmgr

import (
	"context"
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// source feeds one of a device's pools from its driver.
type source struct {
	device *Device
	guard  int64 // the device's, or 0 for imported memory
	pinned bool
}

// region is a piece of the driver's memory in a pool.
type region struct {
	*source
	memory *backend.Memory
	slab   bool
}

func (s *source) Alloc(size int64) (bufpool.Region, error) {
	r := &region{source: s, slab: true}
	return r, s.grow(size, func() (err error) {
		if d := s.device; s.pinned {
			onNode(d.info.NUMANode, func() { r.memory, err = d.driver.AllocPinned(size) })
		} else {
			r.memory, err = d.driver.Alloc(size)
		}
		return err
	})
}

// Reserve lets a pool that is refused addresses fall back on slabs, unless the configuration insists on pages.
func (s *source) Reserve(size int64) (bufpool.Region, error) {
	d := s.device
	memory, err := d.driver.Reserve(size)
	if !errors.Is(err, backend.ErrOutOfMemory) {
		return &region{source: s, memory: memory}, err
	}
	d.fewAddresses.Store(true)
	if d.manager.cfg.Pool.Growth == config.GrowthPages {
		return nil, &addressError{err}
	}
	d.manager.warn(fmt.Sprintf("%s grows by slabs, because the process has too few addresses (see ulimit -v)", d))
	return nil, classifyShortage(err)
}

// addressError is a refusal of addresses that the pool must not take for a shortage of memory.
type addressError struct{ cause error }

const addressAdvice = "raise ulimit -v, or set pool.growth to auto"

func (e *addressError) Error() string {
	return fmt.Sprintf("too few addresses for pages: %v; %s", e.cause, addressAdvice)
}

func (r *region) Map(offset, size int64) error {
	return r.grow(size, func() error { return r.device.driver.Map(r.memory, offset, size) })
}

func (r *region) Alias(offset int64, from bufpool.Region, fromOffset, size int64) error {
	return r.grow(size, func() error {
		return r.device.driver.Alias(r.memory, offset, from.(*region).memory, fromOffset, size)
	})
}

func (r *region) Unmap(offset, size int64) error {
	return r.device.driver.Unmap(r.memory, offset, size)
}

// Free lets a GPU finish its work before it releases a slab. Its driver would wait for that anyway, and would hold up
// every other thread's launches and allocations meanwhile.
func (r *region) Free() error {
	if d := r.device; r.slab && d.plan.Info.GPU && d.pinned != nil { // it is nil while the devices open
		var work []progress.Mark
		for _, other := range d.manager.devices {
			if other.streams != nil && other.plan.SameCard(d.plan.Device) {
				for _, s := range other.streams.Streams() {
					work = append(work, s.Latest())
				}
			}
		}
		_ = stream.WaitUntilStopped(context.Background(), work...) // only a context's end is an error
	}
	return r.device.driver.Free(r.memory)
}

func (s *source) grow(size int64, take func() error) error {
	start := backend.Now()
	err := take()
	if r := s.device.manager.timeline.Current(); r != nil && err == nil {
		r.AddHostSpan(timeline.Span{
			Device: s.device.info.Index, Queue: timeline.HostLane, Kind: timeline.KindGrowth,
			Name: "grow " + memoryKind(s.pinned) + " pool", Start: start, End: backend.Now(), Bytes: size,
		})
	}
	return classifyShortage(err)
}

func classifyShortage(err error) error {
	if errors.Is(err, backend.ErrOutOfMemory) {
		return errclass.New(ErrOutOfMemory, err.Error())
	}
	return err
}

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
	d.memory.Unseal()
	d.pinned.Unseal()
}

func (d *Device) onPools(op string, f func(*bufpool.Pool) error) error {
	if err := d.manager.calls.enter(); err != nil {
		return d.wrap(op, err)
	}
	defer d.manager.calls.leave()
	return d.wrap(op, errors.Join(f(d.memory), f(d.pinned)))
}

// AvailableMemory is the driver's estimate of the bytes that nobody has taken, or -1 if it gives none, as OpenCL's
// drivers do but for AMD's.
func (d *Device) AvailableMemory() (int64, error) {
	if err := d.manager.calls.enter(); err != nil {
		return 0, d.wrap("AvailableMemory", err)
	}
	defer d.manager.calls.leave()
	bytes, err := d.driver.Available()
	return bytes, d.wrap("AvailableMemory", err)
}

// explain turns a pool's refusal into one that tells the user what to do.
func (d *Device) explain(err error, size int64, pinned bool) error {
	if errors.Is(err, ErrSealed) {
		return fmt.Errorf("%s of %s memory at %s: %w", bufpool.FormatBytes(size), memoryKind(pinned), callSite(), err)
	}
	refusal, isShortage := errors.AsType[*bufpool.OutOfMemoryError](err)
	if addresses, ok := errors.AsType[*addressError](err); ok {
		refusal = &bufpool.OutOfMemoryError{Requested: size, Stats: d.memory.Stats(), Refusal: addresses.cause}
	} else if !isShortage {
		return err
	}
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
	if sharing := d.plan.Sharing.Advice(e.Driver != nil); sharing != "" && !pinned {
		e.advice += "; " + sharing
	}
	return e
}

func (d *Device) advise(e *OutOfMemoryError) string {
	setting, options := "pool.max", d.plan.Memory
	if e.Pinned {
		setting, options = "pinned.max", d.plan.Pinned
	}
	switch {
	case !e.Pinned && e.Requested > d.info.Memory-e.Live:
		return "the device has only " + bufpool.FormatBytes(d.info.Memory) +
			", so no pool.max can help: free buffers sooner or use more devices"
	case e.Driver != nil && options.PageSize == 0 && options.MaxSlab != 0 && e.Requested > options.MaxSlab:
		return "divide the data among several buffers"
	case e.Driver != nil && d.fewAddresses.Load() && d.manager.cfg.Pool.Growth == config.GrowthPages:
		return "the process has too few addresses for pages: " + addressAdvice
	case e.Driver != nil && d.fewAddresses.Load():
		return "the process is short of addresses: raise ulimit -v, or free buffers sooner"
	case e.Driver != nil:
		return "another process, pool or library has the rest: lower its " + setting + " or trim it"
	case e.Requested > e.Limit-e.Live:
		return "raise " + setting + " or free buffers sooner"
	case e.Requested > e.Limit-e.Live-e.Waiting:
		return "release exports and close graphs, or raise " + setting
	case !e.Pinned && options.PageSize == 0 && d.info.PageSize != 0:
		return "the free memory is in pieces: set pool.growth to pages, or raise pool.max"
	}
	return "the free memory is in pieces: raise " + setting + ", or allocate long-lived buffers first"
}
