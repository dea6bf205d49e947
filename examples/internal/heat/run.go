package heat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
)

// warmUp is the steps in which the pools may grow. They are not timed.
const warmUp = 4

// Run calls step for each of the problem's steps, waits for the devices, and prints its progress and what it cost.
func (s *Solver) Run(ctx context.Context, out io.Writer, m *devmgr.Manager, step func() error) error {
	loop := timeLoop{s, out, m, step}
	cold, warmSteps := costOf(m), min(warmUp, s.Steps)
	if err := loop.run(ctx, 0, warmSteps); err != nil {
		return err
	}
	for _, d := range m.Devices() {
		// From here on, an allocation that would call the driver is an error.
		if err := d.Seal(); err != nil {
			return err
		}
		defer d.Unseal()
	}
	warm, start := costOf(m), time.Now()
	if err := loop.run(ctx, warmSteps, s.Steps); err != nil {
		return err
	}
	elapsed, end := time.Since(start), costOf(m)

	if timed := float64(s.Steps - warmSteps); timed > 0 {
		fmt.Fprintf(out, "speed: %.4g cell updates per second (%.4g ms a step after warm-up)\n",
			float64(s.cells())*timed/elapsed.Seconds(), 1000*elapsed.Seconds()/timed)
	} else {
		fmt.Fprintf(out, "speed: not measured, since warm-up takes %d steps\n", warmUp)
	}
	const counts = "%s: %d before warm-up, %d after it, %d at the end\n"
	fmt.Fprintf(out, counts, "contexts created", cold.contexts, warm.contexts, end.contexts)
	fmt.Fprintf(out, counts, "driver allocations", cold.allocations, warm.allocations, end.allocations)
	return nil
}

func (p Problem) cells() int { return p.Size * p.Size * p.Size }

type timeLoop struct {
	*Solver
	out     io.Writer
	manager *devmgr.Manager
	step    func() error
}

// run does some steps and waits for them. On the way it waits only for the batch before the one just queued, so the
// devices never run dry, yet progress is true and an interrupt has little to wait for.
func (l timeLoop) run(ctx context.Context, done, end int) (err error) {
	batch := max(1, min(32, 1<<30/l.cells()))
	var previous devmgr.Event
	for queued := done; queued < end; {
		before := queued
		for ; queued < min(before+batch, end); queued++ {
			l.manager.Step("heat")
			if err := errors.Join(ctx.Err(), l.step()); err != nil {
				return err
			}
		}
		if err := previous.Sync(ctx); err != nil {
			return err
		}
		l.progress(done, before)
		done = before
		if previous, err = l.Group.Queues()[0].Record(); err != nil {
			return err
		}
	}
	if err := l.Group.Sync(ctx); err != nil {
		return err
	}
	l.progress(done, end)
	return nil
}

// progress prints a line for each tenth of the run.
func (l timeLoop) progress(before, now int) {
	if 10*now/l.Steps > 10*before/l.Steps {
		fmt.Fprintf(l.out, "step %d of %d\n", now, l.Steps)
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
