package engine

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/native"
	"github.com/gpuyard/gpuyard/internal/selection"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Device is one open device: its context, its streams and its two pools. Its exported fields do not change once it is
// open.
type Device struct {
	Manager *Manager
	Plan    selection.Plan
	Index   int
	Name    string // for errors
	Owner   Owner
	// Memo is a place for what packages ops and group keep as long as the device.
	Memo sync.Map

	// Open sets these. If it fails, the later ones are nil.
	Driver         *driver.Context
	Streams        *stream.Device
	Memory, Pinned *bufpool.Pool

	unmaps       atomic.Int64 // how often the pool has taken memory from behind an address
	fewAddresses atomic.Bool
	imports      *imports
	nativeUsers  native.Users
	foreignNames foreignNames
	addresses    addressBook
	service      service
	stagers      stagers
	graphs       sync.Map // has a key for each open *Graph
}

// Owner is what the engine asks of the devmgr.Device that stands for a device.
type Owner interface {
	// Explain turns a pool's refusal into one that tells the user what to do.
	Explain(err error, size int64, pinned bool) error
	// Alloc makes a buffer for the user with one of a front's methods, and enters it in the device's log.
	Alloc(q *Queue, size int64, pinned bool, alloc func(*bufpool.Front, int64) (bufpool.Handle, error)) (View, error)
	// Free frees such a buffer, or the zero View.
	Free(v View) error
	// Describe names a buffer for people.
	Describe(v View) string
	// CallSite is the line of the program that is calling gpuyard.
	CallSite() string
}

func (d *Device) String() string { return d.Name }

// Open makes the context and the pools. Faults, which may be nil, can fail any driver call. Whether or not Open
// succeeds, the caller calls Release.
func (d *Device) Open(faults func(call string) error) (err error) {
	m := d.Manager
	d.service.device = d
	d.stagers.open()
	if d.Driver, err = driver.Open(d.Plan.Driver, d.Plan.Info, faults); err != nil {
		return err
	}
	d.Streams = &stream.Device{
		Index: d.Index, Name: d.Name, Driver: d.Driver, Wait: m.Config.Wait, Timeline: &m.Timeline, Owner: d,
	}
	if err := d.checkPages(); err != nil {
		return err
	}
	if d.Plan.Info.Unified {
		d.Plan.Memory.CopyChunk = copyHostChunk
	}
	if d.Memory, err = bufpool.New(&source{device: d, guard: d.Guard()}, d.Plan.Memory); err != nil {
		return fmt.Errorf("taking pool.initial: %w", err)
	}
	if d.Pinned, err = bufpool.New(&source{device: d, guard: d.Guard(), pinned: true}, d.Plan.Pinned); err != nil {
		return fmt.Errorf("taking pinned.initial: %w", err)
	}
	d.imports, err = newImports(d.Streams)
	return err
}

// Guard is how many bytes lie before and after each of the user's buffers. It is 0 unless debugging.
func (d *Device) Guard() int64 { return d.Plan.Memory.Padding / 2 }

// DetachQueues comes first when the manager closes, since the owners of adopted queues may have destroyed them.
func (d *Device) DetachQueues() {
	if d.Streams != nil {
		for _, s := range d.Streams.Streams() {
			s.Detach()
		}
	}
}

// CloseService closes the engine's own queue. The manager has no call in progress.
func (d *Device) CloseService() error { return d.service.close() }

// Release frees the memory and the context of a device whose queues, graphs and imports are closed.
func (d *Device) Release() (err error) {
	d.nativeUsers.Close()
	if d.Streams != nil {
		err = d.Streams.Close()
	}
	keepContext := false
	for _, pool := range []*bufpool.Pool{d.Memory, d.Pinned} {
		if pool != nil {
			left, closeErr := pool.Close()
			err, keepContext = errors.Join(err, closeErr), keepContext || left
		}
	}
	// Releasing the context would unmap what the pools left in place.
	if d.Driver != nil && !keepContext {
		err = errors.Join(err, d.Driver.Close())
	}
	return err
}

// streamsOnCard is the streams of every open device that shares this one's card, its own among them.
func (d *Device) streamsOnCard() (streams []*stream.Stream) {
	for _, other := range d.Manager.Devices {
		if other.Streams != nil && other.Plan.SameCard(d.Plan.Device) {
			streams = append(streams, other.Streams.Streams()...)
		}
	}
	return streams
}
