package main

import (
	"fmt"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

const largestCopy = 256 * mib

var (
	microseconds = field("ns", "us", 1e-3)
	directions   = []string{"upload", "download"}
	waits        = []string{config.WaitAuto, config.WaitSpin, config.WaitSleep}
)

// baseline is the C program on the same driver.
func baseline(backend string) []string { return named(backend + baselineSuffix)(backend) }

func dataExperiments() []experiment {
	var syncRows []string
	for _, wait := range waits {
		syncRows = append(syncRows, "launch-sync/"+wait)
	}
	return inGroup("data", []experiment{
		{rows: copyRows(), peers: baseline, run: pageableCopies},
		{rows: []string{"pinned/upload", "pinned/download"}, peers: baseline, run: pinnedCopies},
		{rows: []string{"launch", "launch/go-allocs"}, peers: baseline, run: launches},
		{rows: syncRows, peers: baseline, run: waitLatency},
		{rows: []string{"sleeping-wait"}, run: sleepingWait},
		{rows: []string{"replay-100"}, peers: baseline, run: replayed},
		{rows: []string{"heat"}, peers: baseline, except: config.BackendHost, run: heatAgainstC},
		{rows: []string{"pipeline/batch", "pipeline/alloc-share"}, peers: baseline, run: batchPipeline},
	})
}

func copySizes(yield func(int) bool) {
	for size := 4 * kib; size <= largestCopy && yield(size); {
		size *= 4
	}
}

func copyRows() (rows []string) {
	for size := range copySizes {
		for _, direction := range directions {
			rows = append(rows, direction+"/"+sizeName(size))
		}
	}
	return rows
}

// copies measures one direction of copies between the device and some kind of host memory.
func (c *contest) copies(row, direction, kind string, size int, goal target) {
	if !c.wants(row) {
		return
	}
	count, size := min(max(8*mib/size, 1), 200), c.scaled(size)
	c.all().prepare(always(fmt.Sprint("hold ", size, " ", kind)))
	c.all().warmSample(fineRounds, time.Second/4, always(fmt.Sprint(direction, " ", count)))
	speed := func(r reply) float64 { return float64(size) / r["ns"] }
	c.report(row, quantity{unit: "GB/s", rate: true, of: speed}, goal)
}

func pageableCopies(c *contest) {
	for size := range copySizes {
		for _, direction := range directions {
			goal := timesFaster(1 / 1.1) // 10% longer
			if size == largestCopy {
				goal = timesFaster(map[string]float64{"upload": 5, "download": 3}[direction])
			}
			c.copies(direction+"/"+sizeName(size), direction, "pageable", size, goal)
		}
	}
}

func pinnedCopies(c *contest) {
	for _, direction := range directions {
		c.copies("pinned/"+direction, direction, "pinned", largestCopy, timesFaster(0.97))
	}
}

// share hands kernels from gpuyard to the baseline.
func (c *contest) share(kernels ...string) {
	if len(c.rivals) == 0 {
		return
	}
	for _, kernel := range kernels {
		c.ours.prepare(always("export " + kernel))
		c.rivals.fail(c.ours[0].err)
		c.rivals.prepare(always("import " + kernel))
	}
}

func (c *contest) sustainedLaunches() string { return fmt.Sprintf("burst %d 1", c.scaled(4000)) }

func launches(c *contest) {
	c.share(smallKernels[:]...)
	c.all().warmSample(fineRounds, time.Second, always(c.sustainedLaunches()))
	c.report("launch", microseconds, target{ofRatio, atMost, 1.10})
	goal := noGoAllocation
	if c.entered[0] == config.BackendHost {
		goal = target{Of: ofValue} // there the kernel itself is Go, and is called by reflection
	}
	c.report("launch/go-allocs", goAllocations, goal)
}

// waitLatency compares each setting with the driver's own wait.
func waitLatency(c *contest) {
	c.share(smallKernels[:]...)
	for _, wait := range waits {
		if row := "launch-sync/" + wait; c.wants(row) {
			c.ours.prepare(always("wait " + wait))
			c.all().warmSample(fineRounds, time.Second/4, always(fmt.Sprint("burst 1 ", c.scaled(200))))
			c.report(row, microseconds, target{Of: ofRatio})
		}
	}
}

func sleepingWait(c *contest) {
	c.ours.once(always("wait sleep", "spin 1000", fmt.Sprint("spin ", c.scaled(2e9))))
	c.report(c.rows[0], field("core", "% of core", 100), target{ofValue, below, 20})
}

func replayed(c *contest) {
	const kernels, count = 100, 30
	c.share(smallKernels[:]...)
	c.all().warmSample(fineRounds, time.Second/2, func(t *trial, _ int) []string {
		if t.ours {
			return request("replay %d %d", kernels, c.scaled(count))
		}
		return request("burst %d %d", kernels, c.scaled(count))
	})
	goal := target{Of: ofSpeedup}
	if c.entered[0] == config.BackendCUDA {
		goal = timesFaster(3.5)
	}
	c.report(c.rows[0], field("ns", "us", kernels/1e3), goal)
}

// startHeat sets up the cubes, checks that the contenders compute the same, and gives the requests of a sample.
func (c *contest) startHeat() []string {
	size := 512
	if c.quick {
		size = 60
	}
	steps := func(n int) string { return fmt.Sprintf("heat %d %d", size, n) }
	c.all().once(always(fmt.Sprint("cube ", size), steps(4)))
	ours, rival := c.ours[0], c.rivals[0]
	if a, b := float32(ours.replies[0]["cell"]), float32(rival.replies[0]["cell"]); ours.err == nil && a != b {
		c.rivals.fail(fmt.Errorf("its last cell is %v, and gpuyard's is %v", b, a))
	}
	// The first steps bring the device back from the other process.
	return []string{steps(2), steps(50)}
}

func heatAgainstC(c *contest) {
	c.share("diffuse")
	c.all().sample(fineRounds, time.Second, always(c.startHeat()...))
	c.report(c.rows[0], field("ns", "us/step", 1e-3), target{ofRatio, atMost, 1.03})
}

// batchPipeline takes batches of 1 MiB through four queues. The baseline allocates from the driver.
func batchPipeline(c *contest) {
	const queues, floats = 4, mib / 4
	c.share("axpy")
	pipeline := func(batches int) script { return always(fmt.Sprintf("pipeline %d %d %d", batches, queues, floats)) }
	c.all().prepare(pipeline(4 * queues))
	c.all().sample(3, time.Second, pipeline(c.scaled(2000)))
	c.report(c.rows[0], field("ns", "us/batch", 1e-3), target{Of: ofSpeedup})
	c.compare(c.rows[1], field("pool-share", "% of time", 100), target{ofValue, below, 1}, c.ours[0], c.rivals...)
}
