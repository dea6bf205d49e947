package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/inspection"
)

// topPatience is how long a sample waits for a process. Later samples do not wait for one that has overrun it.
const topPatience = 2 * time.Second

type topSample struct {
	Time      time.Time    `json:"time"`
	Processes []topProcess `json:"processes"`
	Problem   string       `json:"problem,omitempty"` // of the search for processes
}

// topProcess is one manager of a process.
type topProcess struct {
	PID      int         `json:"pid"`
	Manager  int         `json:"manager"`
	Command  string      `json:"command"`
	Rank     *int        `json:"rank"`
	Steps    int64       `json:"steps"`
	StepRate *float64    `json:"steps_per_second"`  // nil with no earlier sample, or no step ever
	Problem  string      `json:"problem,omitempty"` // why there are no devices
	Devices  []topDevice `json:"devices"`
}

type topDevice struct {
	Index   int    `json:"index"`
	Backend string `json:"backend"`
	Ordinal int    `json:"ordinal"`
	Name    string `json:"name"`
	UUID    string `json:"uuid"`
	devmgr.PoolStats
	Pinned      devmgr.PoolStats    `json:"pinned"`
	Busy        *float64            `json:"busy"`     // 0 to 1; nil with no look since the earlier sample
	HitRate     *float64            `json:"hit_rate"` // nil with no earlier sample, or no allocation since
	DriverCalls int64               `json:"driver_calls"`
	CallRate    *float64            `json:"driver_calls_per_second"` // nil with no earlier sample
	QueueDepth  int64               `json:"queue_depth"`
	Queues      []devmgr.QueueStats `json:"queues"`
}

// remarks gives, as clean lines, what the table has no room for.
func (s topSample) remarks() (lines []string) {
	if s.Problem != "" {
		lines = strings.Split(ui.CleanLines(s.Problem), "\n")
	}
	if len(s.Processes) == 0 {
		lines = append(lines, "No running job found. "+whereJobsAreSought())
	}
	for _, p := range s.Processes {
		if p.Problem != "" {
			lines = append(lines, fmt.Sprintf("process %d: %s", p.PID, ui.Clean(p.Problem)))
		}
		for _, d := range p.Devices {
			for _, q := range d.Queues {
				if q.Failed {
					lines = append(lines,
						fmt.Sprintf("process %d: device %d: queue %q has failed", p.PID, d.Index, q.Name))
				}
			}
		}
	}
	return lines
}

// topSamples gives a sample at once and then one each interval, until ctx ends.
func topSamples(ctx context.Context, interval time.Duration) iter.Seq[topSample] {
	return func(yield func(topSample) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		watched := map[inspection.Socket]*watchedJob{}
		for {
			sample := takeTopSample(ctx, watched, interval)
			next := time.After(interval)
			if ctx.Err() != nil || !yield(sample) {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-next:
			}
		}
	}
}

func takeTopSample(ctx context.Context, watched map[inspection.Socket]*watchedJob, interval time.Duration) topSample {
	sample := topSample{Time: time.Now(), Processes: []topProcess{}}
	sockets, err := inspection.Find()
	if err != nil {
		sample.Problem = err.Error()
	}
	found := map[inspection.Socket]bool{}
	for _, socket := range sockets {
		if found[socket] = true; watched[socket] == nil {
			watched[socket] = &watchedJob{socket: socket}
		}
		watched[socket].ask(ctx, interval)
	}
	for socket, job := range watched {
		if !found[socket] {
			job.abandon()
			delete(watched, socket)
		}
	}
	patience, cancel := context.WithTimeout(ctx, topPatience)
	defer cancel()
	for _, socket := range sockets {
		if process, there := watched[socket].collect(patience); there {
			sample.Processes = append(sample.Processes, process)
		}
	}
	return sample
}

// watchedJob has at most one question open, so a stopped process does not wake to a backlog of them.
type watchedJob struct {
	socket  inspection.Socket
	last    inspection.Reply
	pending chan jobAnswer // nil if no question is open
	abandon context.CancelFunc
	overdue bool
}

type jobAnswer struct {
	reply inspection.Reply
	err   error
}

func (j *watchedJob) ask(ctx context.Context, interval time.Duration) {
	if j.pending != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	pending := make(chan jobAnswer, 1)
	j.pending, j.abandon, j.overdue = pending, cancel, false
	go func() {
		defer cancel()
		reply, err := j.socket.Watch(ctx, interval+topPatience)
		pending <- jobAnswer{reply, err}
	}()
}

func (j *watchedJob) await(patience context.Context) (inspection.Reply, error) {
	if !j.overdue {
		select {
		case answer := <-j.pending:
			j.pending <- answer // taken below, where it wins over patience that ran out on another process
		case <-patience.Done():
		}
	}
	select {
	case answer := <-j.pending:
		j.pending = nil
		return answer.reply, answer.err
	default:
		j.overdue = true
		return inspection.Reply{}, inspection.ErrSilent
	}
}

func (j *watchedJob) collect(patience context.Context) (process topProcess, there bool) {
	process = topProcess{PID: j.socket.PID, Manager: j.socket.Manager, Devices: []topDevice{}}
	if reply, err := j.await(patience); errors.Is(err, inspection.ErrGone) {
		return process, false
	} else if err != nil {
		process.Problem = err.Error()
	} else {
		process.Steps, process.StepRate = reply.Steps, stepRate(j.last, reply)
		process.Devices, j.last = topDevices(j.last, reply), reply
	}
	process.Command, process.Rank = j.last.Command, j.last.Rank
	return process, true
}

func stepRate(earlier, now inspection.Reply) *float64 {
	if earlier.Uptime == 0 || now.Uptime <= earlier.Uptime || now.Steps == 0 {
		return nil
	}
	return new(float64(now.Steps-earlier.Steps) / (now.Uptime - earlier.Uptime).Seconds())
}

// topDevices takes rates between two replies, of which the earlier may be the zero one.
func topDevices(earlier, now inspection.Reply) []topDevice {
	devices := make([]topDevice, len(now.Devices))
	for i, d := range now.Devices {
		device := topDevice{
			Index: d.Info.Index, Backend: d.Info.Backend, Ordinal: d.Info.Ordinal, Name: d.Info.Name, UUID: d.Info.UUID,
			PoolStats: d.Stats.Device, Pinned: d.Stats.Pinned, DriverCalls: d.Stats.DriverCalls, Queues: d.Queues,
		}
		for _, q := range d.Queues {
			device.QueueDepth += q.Depth
		}
		if elapsed := now.Uptime - earlier.Uptime; i < len(earlier.Devices) && elapsed > 0 {
			before, looked := earlier.Devices[i].Stats, earlier.Devices[i].Looks
			calls := d.Stats.DriverCalls - before.DriverCalls - (d.Looks.DriverCalls - looked.DriverCalls)
			device.CallRate = new(float64(max(calls, 0)) / elapsed.Seconds())
			if looks := d.Looks.All - looked.All; looks > 0 {
				device.Busy = new(float64(d.Looks.Busy-looked.Busy) / float64(looks))
			}
			if allocations := d.Stats.Device.Allocations - before.Device.Allocations; allocations > 0 {
				misses := min(d.Stats.Device.Misses-before.Device.Misses, allocations)
				device.HitRate = new(float64(allocations-misses) / float64(allocations))
			}
		}
		devices[i] = device
	}
	return devices
}
