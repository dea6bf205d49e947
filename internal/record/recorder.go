package record

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/launcher"
	"github.com/gpuyard/gpuyard/internal/outfile"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	harvestEvery = 5 * time.Millisecond
	// lateTimers is how long a stopping recorder waits for the times of work that is complete.
	lateTimers = 2 * time.Second
)

// Recorder writes one timeline. It is safe across goroutines.
type Recorder struct {
	options Options
	file    *outfile.File
	unseen  *atomic.Bool // the switch's

	inFlight, dropped atomic.Int64
	failed            atomic.Int64 // those dropped for any reason but a lack of room
	stopping, stopped chan struct{}

	// mu guards the fields below. It may be taken under a stream's submit lock, and no lock is taken under it.
	mu        sync.Mutex
	closed    bool
	tracks    []*track
	hostSpans []timeline.Span
	step      timeline.Span // the one under way, if it has a kind
	err       error         // the first

	// These belong to the goroutine, and after it to stop.
	writer  *timeline.Writer
	samples []timeline.Sample
	written int64
	batch   []timeline.Span
}

func start(o Options, unseen *atomic.Bool) (*Recorder, error) {
	for i, d := range o.Devices {
		if err := d.Driver.SyncClock(); err != nil {
			return nil, fmt.Errorf("reading the clock of device %d (%s): %w", i, d.Name, err)
		}
	}
	file, rank, err := outfile.Create(outfile.Name{Pattern: o.Path, Device: "all"}, o.Warn)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()             // the name is only a label
	launch, _ := launcher.DetectLaunch() // and so is the job's size
	r := &Recorder{
		options: o, file: file, unseen: unseen, stopping: make(chan struct{}), stopped: make(chan struct{}),
		samples: make([]timeline.Sample, len(o.Devices)),
		writer: timeline.NewWriter(file, timeline.Header{
			Rank: rank, Ranks: launch.Most, Host: host, PID: os.Getpid(), Origin: time.Now().Add(-backend.Now()),
		}),
	}
	for i, d := range o.Devices {
		r.writer.Device(i, d.Name)
	}
	r.sampleMemory(true)
	r.writer.UnseenWork(unseen.Load())
	if err := r.writer.Flush(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	go r.run()
	return r, nil
}

// admit counts a span as in flight, or as dropped.
func (r *Recorder) admit() bool {
	if r.inFlight.Add(1) <= int64(r.options.MaxSpans) {
		return true
	}
	r.inFlight.Add(-1)
	r.dropped.Add(1)
	return false
}

// drop gives up on an admitted span.
func (r *Recorder) drop(cause error) {
	r.inFlight.Add(-1)
	r.dropped.Add(1)
	r.failed.Add(1)
	r.noteError(cause)
}

func (r *Recorder) noteError(err error) {
	if err == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
}

// AddHostSpan records something that the host did.
func (r *Recorder) AddHostSpan(s timeline.Span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addHostSpanLocked(s)
}

// Host spans have a bound of their own, so that a flood of launches cannot cost the timeline its steps.
func (r *Recorder) addHostSpanLocked(s timeline.Span) {
	if len(r.hostSpans) >= r.options.MaxSpans {
		r.dropped.Add(1)
	} else if !r.closed {
		r.hostSpans = append(r.hostSpans, s)
	}
}

// AddRegion records a named stretch of the host's time that ends now.
func (r *Recorder) AddRegion(name string, start time.Duration) {
	r.AddHostSpan(processSpan(timeline.KindRegion, name, start, backend.Now()))
}

// BeginStep ends the current step, if any, and begins another.
func (r *Recorder) BeginStep(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.endStepLocked()
	r.step = processSpan(timeline.KindStep, name, now, now)
}

// EndStep ends the current step, if any.
func (r *Recorder) EndStep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endStepLocked()
}

func (r *Recorder) endStepLocked() (now time.Duration) {
	now = backend.Now()
	if r.step.End = now; r.step.Kind != 0 {
		r.addHostSpanLocked(r.step)
	}
	r.step = timeline.Span{}
	return now
}

func processSpan(kind timeline.Kind, name string, start, end time.Duration) timeline.Span {
	return timeline.Span{
		Device: timeline.AllDevices, Queue: timeline.HostLane, Kind: kind, Name: name, Start: start, End: end,
	}
}

func (r *Recorder) run() {
	defer close(r.stopped)
	ticker := time.NewTicker(harvestEvery)
	defer ticker.Stop()
	for {
		select {
		case <-r.stopping:
			return
		case <-ticker.C:
		}
		r.harvest()
		r.flush() // the process may end at any moment, with no Close
	}
}

// flush tells of a failed write at once, since a long job would otherwise learn of it only at its end.
func (r *Recorder) flush() {
	if err := r.writer.Flush(); err != nil {
		r.noteError(err)
		r.options.Warn(fmt.Sprintf("the timeline %s is incomplete from here on: %v", r.file.Name(), err))
	}
}

// harvest writes what has finished, and reports whether anything has not.
func (r *Recorder) harvest() (unfinished bool) {
	r.writer.UnseenWork(r.unseen.Load())
	r.mu.Lock()
	tracks := slices.Clone(r.tracks)
	r.batch, r.hostSpans = r.hostSpans, r.batch[:0]
	r.mu.Unlock()
	for _, s := range r.batch {
		r.write(s)
	}
	for _, d := range r.options.Devices {
		r.noteError(d.Driver.SyncClock())
	}
	for _, t := range tracks {
		// Read first: a queue that had closed by then adds nothing more.
		closed := t.queue.Stream.Latest().Clock.Stopped()
		if t.harvest() {
			unfinished = true
		} else if closed {
			t.close()
			r.mu.Lock()
			r.tracks = slices.DeleteFunc(r.tracks, func(other *track) bool { return other == t })
			r.mu.Unlock()
		}
	}
	r.sampleMemory(false)
	r.writer.Dropped(r.dropped.Load(), r.failed.Load())
	return unfinished
}

func (r *Recorder) write(s timeline.Span) {
	r.writer.Span(s)
	r.written++
}

func (r *Recorder) sampleMemory(always bool) {
	for i, d := range r.options.Devices {
		s := timeline.Sample{Device: i}
		s.Live, s.Reserved = d.Memory.Usage()
		s.PinnedLive, s.PinnedReserved = d.Pinned.Usage()
		if always || s != r.samples[i] {
			r.samples[i] = s
			s.At = backend.Now()
			r.writer.Memory(s)
		}
	}
}

func (r *Recorder) stop() (Summary, error) {
	r.EndStep()
	r.mu.Lock()
	r.closed = true
	tracks := slices.Clone(r.tracks)
	r.mu.Unlock()
	for _, t := range tracks {
		last := t.queue.Stream.Latest()
		r.noteError(last.Clock.Queue().Await(last.Seq))
	}
	close(r.stopping)
	<-r.stopped
	for start := backend.Now(); r.harvest() && backend.Now()-start < lateTimers; {
		time.Sleep(time.Millisecond)
	}
	for _, t := range tracks {
		t.close()
	}
	summary := Summary{File: r.file.Name(), Spans: r.written, Dropped: r.dropped.Load()}
	failed := r.failed.Load()
	r.writer.Dropped(summary.Dropped, failed)
	if crowdedOut := summary.Dropped - failed; crowdedOut > 0 {
		r.options.Warn(fmt.Sprintf("the timeline %s lacks %d spans; raise timeline.spans", summary.File, crowdedOut))
	}
	r.sampleMemory(true)
	r.noteError(errors.Join(r.writer.Close(), r.file.Close()))
	r.mu.Lock()
	defer r.mu.Unlock()
	return summary, r.err
}
