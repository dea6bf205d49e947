package main

import (
	"context"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/replay"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// tunedLimit is the pool.max that devctl tune prints for the workload.
func (w workload) tunedLimit() (int, error) {
	logs := []replay.Log{{Path: "the workload", Trace: w.trace()}}
	tuning, err := replay.Tune(context.Background(), config.Default(), logs, func(string) {})
	return int(tuning.Pool.Max.Of(0)), err
}

func (w workload) trace() trace.Trace {
	t, live := trace.Trace{Streams: 1, PeakLive: int64(w.peakLive())}, make([]trace.Event, w.slots())
	for _, o := range w {
		if old := live[o.slot]; old.Size != 0 {
			old.Free = true
			t.Events = append(t.Events, old)
		}
		if live[o.slot] = (trace.Event{Buffer: t.Buffers, Size: int64(o.size)}); o.size != 0 {
			t.Events, t.Buffers = append(t.Events, live[o.slot]), t.Buffers+1
		}
	}
	return t
}
