// Package replay runs allocation traces through devmgr's public API, to measure a pool or to size one.
// It submits no work, so freed memory is never busy.
package replay

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/selection"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// MaxQueues is how many of a trace's streams get a queue each. Further streams share them in turn.
const MaxQueues = 1000

// cancelEvery is the events between looks at the context, which would otherwise show in the time of a pair.
const cancelEvery = 1024

// EventError is an event that the pool refused.
type EventError struct {
	Pass  int // from 1
	Event int // from 1, in the order of replay
	Err   error
}

func (e *EventError) Error() string {
	return fmt.Sprintf("event %d of pass %d: %v", e.Event, e.Pass, e.Err)
}

// Unwrap gives devmgr's error.
func (e *EventError) Unwrap() error { return e.Err }

// player replays one trace on the first device of its own manager.
type player struct {
	manager *devmgr.Manager
	device  *devmgr.Device
	events  []trace.Event
	queues  []*devmgr.Queue       // by stream
	buffers []devmgr.Buffer[byte] // zero unless live
	unfreed []int                 // the buffers that the trace leaves live
	passes  int
}

// newPlayer records nothing: the configuration's log may be the very trace.
func newPlayer(cfg config.Config, t trace.Trace) (*player, error) {
	cfg.Pool.Log, cfg.Timeline.File = "", ""
	cfg.Queues = config.Default().Queues // the job's own could leave no room for the streams'
	if cfg.Backend == config.BackendHost && cfg.Pool.Growth == config.GrowthAuto {
		cfg.Pool.Growth = config.GrowthPages // falling back on slabs would say nothing of the card that it stands for
	}
	var first config.Selector
	if len(cfg.Devices.List) != 0 {
		first = cfg.Devices.List[0]
	}
	manager, err := devmgr.Open(selection.Narrow(cfg, first))
	if err != nil {
		return nil, err
	}
	p := &player{
		manager: manager, device: manager.Devices()[0], events: t.Events, unfreed: unfreed(t),
		queues: make([]*devmgr.Queue, t.Streams), buffers: make([]devmgr.Buffer[byte], t.Buffers),
	}
	for stream := range p.queues {
		if stream >= MaxQueues {
			p.queues[stream] = p.queues[stream%MaxQueues]
			continue
		}
		p.queues[stream], err = p.device.NewQueue(devmgr.QueueOptions{Name: fmt.Sprint("stream ", stream)})
		if err != nil {
			return nil, errors.Join(err, manager.Close())
		}
	}
	return p, nil
}

func unfreed(t trace.Trace) (buffers []int) {
	freed := make([]bool, t.Buffers)
	for _, e := range t.Events {
		freed[e.Buffer] = e.Free
	}
	for buffer, isFreed := range freed {
		if !isFreed {
			buffers = append(buffers, buffer)
		}
	}
	return buffers
}

// pass replays every event, then frees what is left. After an error the player can only be closed.
func (p *player) pass(ctx context.Context) error {
	p.passes++
	if err := p.play(ctx, 0, len(p.events)); err != nil {
		return err
	}
	return p.freeTheRest()
}

// freeTheRest frees the buffers that the trace leaves live.
func (p *player) freeTheRest() error {
	for _, buffer := range p.unfreed {
		if err := p.free(buffer); err != nil {
			return err
		}
	}
	return nil
}

// play replays the events from first up to end.
func (p *player) play(ctx context.Context, first, end int) (err error) {
	for i, e := range p.events[first:end] {
		if i%cancelEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if e.Free {
			err = p.free(e.Buffer)
		} else {
			p.buffers[e.Buffer], err = devmgr.Alloc[byte](p.queues[e.Stream], int(min(e.Size, math.MaxInt)))
		}
		if err != nil {
			return &EventError{Pass: p.passes, Event: first + i + 1, Err: err}
		}
	}
	return nil
}

// try allocates, and frees at once.
func (p *player) try(size int64) error {
	buffer, err := devmgr.Alloc[byte](p.queues[0], int(min(size, math.MaxInt)))
	return errors.Join(err, buffer.Free())
}

func (p *player) free(buffer int) error {
	err := p.buffers[buffer].Free()
	p.buffers[buffer] = devmgr.Buffer[byte]{}
	return err
}

func (p *player) close() (err error) {
	for buffer := range p.buffers {
		if failure := p.free(buffer); err == nil {
			err = failure
		}
	}
	return errors.Join(err, p.manager.Close())
}
