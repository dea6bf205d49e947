package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// LoggedFailure is a request that failed in the run that wrote the log, and what becomes of it here.
type LoggedFailure struct {
	Line      int   `json:"line"`
	Requested int64 `json:"requested_bytes"`
	Live      int64 `json:"live_bytes"` // when it was made
	// Fatal means that the run allocated nothing afterwards, so the trace fits only if this request does.
	Fatal   bool   `json:"fatal"`
	Fits    bool   `json:"fits"`
	Message string `json:"message"` // why it does not fit here
}

// retryFailures makes each failed request again at its place in the trace, and frees it at once. That is done on a
// pool of its own, since it would change the footprint and the times of the trace's own events.
func (r *Result) retryFailures(ctx context.Context, cfg config.Config, t trace.Trace) (err error) {
	t.Streams = max(t.Streams, 1)
	p, err := newPlayer(cfg, t)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	var earlier error // the refusal of one of the trace's own events
	played := 0
	for _, f := range t.Failures {
		if earlier == nil {
			earlier, played = p.play(ctx, played, f.After), f.After
		}
		refusal := earlier
		if refusal == nil {
			refusal = p.try(f.Size)
		}
		logged := LoggedFailure{Line: f.Line, Requested: f.Size, Live: f.Live, Fatal: f.Fatal, Fits: refusal == nil}
		switch {
		case logged.Fits:
		case !errors.Is(refusal, devmgr.ErrOutOfMemory):
			return refusal
		case cannotSimulate(r.Device, refusal) != nil:
			return cannotSimulate(r.Device, refusal)
		case earlier != nil:
			logged.Message = "an earlier event does not fit"
		default:
			logged.Message = poolsWords(refusal)
		}
		if f.Fatal && !logged.Fits && r.Failure == nil {
			r.Failure = &Failure{Pass: 1, Event: f.After + 1, Requested: f.Size, Message: logged.Message, Line: f.Line}
		}
		r.LoggedFailures = append(r.LoggedFailures, logged)
	}
	return nil
}

// withFatalRequests gives t with each request that ended its run made, and freed at once, in its place.
func withFatalRequests(t trace.Trace) trace.Trace {
	t.Events = slices.Clone(t.Events)
	for _, f := range slices.Backward(t.Failures) {
		if f.Fatal {
			request := trace.Event{Buffer: t.Buffers, Size: f.Size}
			freed := trace.Event{Buffer: t.Buffers, Size: f.Size, Free: true}
			t.Events, t.Buffers = slices.Insert(t.Events, f.After, request, freed), t.Buffers+1
			// The cap keeps the sum from overflowing, and is itself more than can be tuned.
			t.Streams, t.PeakLive = max(t.Streams, 1), max(t.PeakLive, min(f.Live, maxTuned)+min(f.Size, maxTuned+1))
		}
	}
	t.Failures = nil
	return t
}
