package stream

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/timeline"
)

// Device is what the streams of one device have in common. Its exported fields do not change once it has a stream.
type Device struct {
	Index    int
	Name     string // for errors
	Driver   *driver.Context
	Wait     string // one of config's wait settings
	Timeline *record.Switch
	Owner    any // what the caller knows the device as

	waits   [timeline.CauseRank + 1]atomic.Int64
	watched atomic.Bool
	// lingering counts the closed streams that have events which others still hold.
	lingering sync.WaitGroup

	// mu guards the fields below.
	mu       sync.Mutex
	streams  []*Stream
	made     int
	separate bool  // see Separate
	lateErr  error // from releasing the events of lingering streams
}

// Streams lists the open streams, oldest first.
func (d *Device) Streams() []*Stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.streams)
}

// Waits counts the waits of the device's streams that had a cause.
func (d *Device) Waits(cause timeline.Cause) int64 { return d.waits[cause].Load() }

func (d *Device) forget(s *Stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.streams = slices.DeleteFunc(d.streams, func(other *Stream) bool { return other == s })
}

func (d *Device) noteLateError(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lateErr = errors.Join(d.lateErr, err)
}

// Close waits until every event of the device's streams, which are all closed, has been released.
func (d *Device) Close() error {
	d.lingering.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.lateErr
}

// Separate puts each of the device's streams, and each later one, in a circle of its own, as
// progress.Clock.JoinCircle describes.
func (d *Device) Separate() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := 0; i < len(d.streams) && !d.separate; i++ {
		d.streams[i].clock.JoinCircle(d.streams[i].clock)
	}
	d.separate = true
}
