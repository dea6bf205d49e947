package main

import (
	"fmt"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

var microsecondsAStep = field("ns", "us/step", 1e-3)

// stepExperiments measures whole steps, each of which ends with a wait.
func stepExperiments() []experiment {
	const cuda = config.BackendCUDA
	return inGroup("step", []experiment{
		{rows: []string{"batch-100", "batch/go-allocs", "batch/driver-allocs"}, peers: baseline, onlyOn: cuda, run: warmBatch},
		{rows: []string{"batch-100-all-new"}, peers: baseline, onlyOn: cuda, run: batchAgainstC(100, 1, 0, 1.8)},
		{rows: []string{"batch-20"}, peers: baseline, onlyOn: cuda, run: batchAgainstC(20, 5, 0, 2)},
		{rows: []string{"batch-cufft"}, peers: baseline, onlyOn: cuda, run: batchAgainstC(95, 5, 36, 1.5)},
		{rows: []string{"unrepeated"}, run: againstPlain("unrepeated %s 100 %d", 30, "batch")},
		{rows: []string{"long-kernels"}, run: againstPlain("long %s 20 %d", 4, "batch")},
		{rows: []string{"batch-100"}, onlyOn: config.BackendOpenCL, run: againstPlain("step %s 100 5 0 %d", 30, "batch")},
		{rows: []string{"parts/batch"}, except: config.BackendHost, run: againstPlain("parts %s 4 %d", 20, "batch")},
		{rows: []string{"parts/replay"}, except: config.BackendHost, run: againstPlain("parts %s 4 %d", 20, "replay")},
		{rows: []string{"one-number"}, peers: baseline, run: oneNumber},
		{rows: []string{"first-pinned"}, peers: baseline, onlyOn: cuda, run: firstPinned},
	})
}

// batchAgainstC is for a step of small kernels and FFTs, where one kernel in so many has a new value.
func batchAgainstC(kernels, oneIn, transforms int, speedup float64) func(*contest) {
	return func(c *contest) {
		c.share(smallKernels[:]...)
		c.all().warmSample(fineRounds, time.Second/2,
			always(fmt.Sprint("step batch ", kernels, oneIn, transforms, c.scaled(60))))
		c.report(c.rows[0], microsecondsAStep, timesFaster(speedup))
	}
}

func warmBatch(c *contest) {
	batchAgainstC(100, 5, 0, 2.5)(c)
	c.report(c.rows[1], field("allocs", "allocs/kernel", 1.0/100), noGoAllocation)
	c.report(c.rows[2], field("driver-allocs", "allocations", 1), target{ofValue, atMost, 0})
}

// againstPlain compares a way of submitting steps with plain launches, where it has nothing to gain. The request takes
// the way and the number of steps.
func againstPlain(format string, steps int, way string) func(*contest) {
	return func(c *contest) {
		ours, plain := c.ours[0], c.ours[0].variant("plain")
		trials{ours, plain}.warmSample(fineRounds, time.Second/2, func(t *trial, _ int) []string {
			if t == plain {
				return request(format, "plain", c.scaled(steps))
			}
			return request(format, way, c.scaled(steps))
		})
		c.compare(c.rows[0], microsecondsAStep, target{ofRatio, atMost, 1.05}, ours, plain)
	}
}

func oneNumber(c *contest) {
	c.share(smallKernels[:]...)
	c.all().warmSample(fineRounds, time.Second/2, always(fmt.Sprint("number ", c.scaled(500))))
	c.report(c.rows[0], microseconds, target{ofRatio, atMost, 1})
}

func firstPinned(c *contest) {
	c.all().sample(3, 2*time.Second, always("reset", fmt.Sprint("pin ", c.scaled(1024*mib))))
	c.report(c.rows[0], field("ns", "ms", 1e-6), timesFaster(4))
}
