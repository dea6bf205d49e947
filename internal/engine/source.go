package engine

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
			onNode(NUMANode(d.Plan.Info.PCI), func() { r.memory, err = d.Driver.AllocPinned(size) })
		} else {
			r.memory, err = d.Driver.Alloc(size)
		}
		return err
	})
}

// Reserve lets a pool that is refused addresses fall back on slabs, unless the configuration insists on pages.
func (s *source) Reserve(size int64) (bufpool.Region, error) {
	d := s.device
	memory, err := d.Driver.Reserve(size)
	if !errors.Is(err, backend.ErrOutOfMemory) {
		return &region{source: s, memory: memory}, err
	}
	d.fewAddresses.Store(true)
	if d.Manager.Config.Pool.Growth == config.GrowthPages {
		return nil, &AddressError{err}
	}
	d.Manager.Warn(fmt.Sprintf("%s grows by slabs, because the process has too few addresses (see ulimit -v)", d))
	return nil, classifyShortage(err)
}

// AddressError is a refusal of addresses that the pool must not take for a shortage of memory.
type AddressError struct{ Cause error }

// AddressAdvice says what to do about an AddressError.
const AddressAdvice = "raise ulimit -v, or set pool.growth to auto"

func (e *AddressError) Error() string {
	return fmt.Sprintf("too few addresses for pages: %v; %s", e.Cause, AddressAdvice)
}

func (r *region) Map(offset, size int64) error {
	return r.grow(size, func() error { return r.device.Driver.Map(r.memory, offset, size) })
}

func (r *region) Alias(offset int64, from bufpool.Region, fromOffset, size int64) error {
	return r.grow(size, func() error {
		return r.device.Driver.Alias(r.memory, offset, from.(*region).memory, fromOffset, size)
	})
}

func (r *region) Unmap(offset, size int64) error {
	r.device.unmaps.Add(1)
	return r.device.Driver.Unmap(r.memory, offset, size)
}

// Free lets a GPU finish its work before it releases a slab. Its driver would wait for that anyway, and would hold up
// every other thread's launches and allocations meanwhile.
func (r *region) Free() error {
	if d := r.device; r.slab && d.Plan.Info.GPU && d.Pinned != nil { // it is nil while the devices open
		var work []progress.Mark
		for _, s := range d.streamsOnCard() {
			work = append(work, s.Latest())
		}
		// If the caller cannot wait here, the driver still does.
		_ = stream.WaitUntilStopped(context.Background(), "release of memory", work...)
	}
	return r.device.Driver.Free(r.memory)
}

func (s *source) grow(size int64, take func() error) error {
	start := backend.Now()
	err := take()
	if r := s.device.Manager.Timeline.Current(); r != nil && err == nil {
		r.AddHostSpan(timeline.Span{
			Device: s.device.Index, Queue: timeline.HostLane, Kind: timeline.KindGrowth,
			Name: "grow " + MemoryKind(s.pinned) + " pool", Start: start, End: backend.Now(), Bytes: size,
		})
	}
	return classifyShortage(err)
}

func classifyShortage(err error) error {
	if errors.Is(err, backend.ErrOutOfMemory) {
		return errclass.New(bufpool.ErrOutOfMemory, err.Error())
	}
	return err
}

// FewAddresses reports whether the driver has refused the device's pool an address range.
func (d *Device) FewAddresses() bool { return d.fewAddresses.Load() }

// checkPages has the pool grow by slabs if opening the device showed that its pages do not work, unless the
// configuration insists on pages.
func (d *Device) checkPages() error {
	if d.Driver.PageSize() != 0 {
		return nil
	}
	if d.Manager.Config.Pool.Growth == config.GrowthPages {
		return errclass.Invalidf("pool.growth is pages, and the driver refuses to map them; use auto or slabs")
	}
	d.Plan.Info.PageSize, d.Plan.Memory.PageSize = 0, 0
	return nil
}

// MemoryKind is what messages call a pool.
func MemoryKind(pinned bool) string {
	if pinned {
		return "pinned"
	}
	return "device"
}
