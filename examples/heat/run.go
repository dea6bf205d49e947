package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
)

// warmUp is the steps in which the pools may grow. They are not timed.
const warmUp = 4

// Run makes the problem's steps, waits for the devices, and prints its progress and what it cost.
func (s *Solver) Run(ctx context.Context, out io.Writer, m *devmgr.Manager) error {
	cold := costOf(m)
	warmSteps := min(warmUp, s.Steps)
	if err := s.runSteps(ctx, out, m, 0, warmSteps); err != nil {
		return err
	}
	for _, d := range m.Devices() {
		// From here on, an allocation that would call the driver is an error.
		if err := d.Seal(); err != nil {
			return err
		}
		defer d.Unseal()
	}
	warm := costOf(m)
	start := time.Now()
	if err := s.runSteps(ctx, out, m, warmSteps, s.Steps); err != nil {
		return err
	}
	elapsed := time.Since(start)
	end := costOf(m)

	if timed := float64(s.Steps - warmSteps); timed > 0 {
		fmt.Fprintf(out, "speed: %.4g cell updates per second (%.4g ms a step after warm-up)\n",
			float64(s.cells())*timed/elapsed.Seconds(), 1000*elapsed.Seconds()/timed)
	} else {
		fmt.Fprintf(out, "speed: not measured, since warm-up takes %d steps\n", warmUp)
	}
	const counts = "%s: %d before warm-up, %d after it, %d at the end\n"
	fmt.Fprintf(out, counts, "contexts created", cold.contexts, warm.contexts, end.contexts)
	fmt.Fprintf(out, counts, "driver allocations", cold.allocations, warm.allocations, end.allocations)
	if traffic := s.Group.Traffic(); traffic.Messages != 0 {
		say(s.Group, fmt.Sprintf("sent %.1f messages and %d bytes a step",
			float64(traffic.Messages)/float64(s.Steps), traffic.Sent/int64(s.Steps)))
	}
	return nil
}

// runSteps makes the steps from done up to end, and waits for them. On the way it waits only for the batch before the
// one just queued, so the devices never run dry, yet progress is true and an interrupt has little to wait for.
func (s *Solver) runSteps(ctx context.Context, out io.Writer, m *devmgr.Manager, done, end int) (err error) {
	batch := max(1, min(32, 1<<30/s.cells()))
	var previous devmgr.Event
	for queued := done; queued < end; {
		// Only this call heeds the context, so that all the ranks stop at the same step.
		if err := s.Group.Interrupted(ctx); err != nil {
			say(s.Group, fmt.Sprintf("stopping after step %d", queued))
			return err
		}
		before := queued
		for ; queued < min(before+batch, end); queued++ {
			m.Step("heat")
			if err := s.Step(); err != nil {
				return err
			}
		}
		if err := previous.Sync(context.Background()); err != nil {
			return err
		}
		s.printProgress(out, done, before)
		done = before
		if previous, err = s.Group.Queues()[0].Record(); err != nil {
			return err
		}
	}
	if err := s.Group.Sync(context.Background()); err != nil {
		return err
	}
	s.printProgress(out, done, end)
	return nil
}

// printProgress prints a line for each tenth of the run.
func (s *Solver) printProgress(out io.Writer, before, now int) {
	if 10*now/s.Steps > 10*before/s.Steps {
		fmt.Fprintf(out, "step %d of %d\n", now, s.Steps)
	}
}

type cost struct{ contexts, allocations int64 }

func costOf(m *devmgr.Manager) (c cost) {
	counted := map[string]bool{} // the parts of a split device share one context
	for _, d := range m.Devices() {
		stats, physical := d.Stats(), d.Info().String()
		c.allocations += stats.DriverAllocations
		if !counted[physical] {
			c.contexts += stats.ContextsCreated
		}
		counted[physical] = true
	}
	return c
}
