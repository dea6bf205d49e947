package main

import (
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/examples/md/lj"
)

// peerResizing allocates a larger array from CUDA's own pool, copies, and frees.
const peerResizing = "cudaMallocAsync"

func particleExperiments() []experiment {
	const host = config.BackendHost
	return inGroup("particles", []experiment{
		{
			rows: []string{"sort", "sort-small", "select", "select-small"}, peers: onCUDA(peerCUB), shared: true,
			except: host, run: arrangingAgainstCUB,
		},
		{
			rows: []string{"resize", "resize/footprint"}, peers: onCUDA(peerResizing), onlyOn: config.BackendCUDA,
			run: resizeAgainstCopying,
		},
		{rows: []string{"md-1m/split", "md-32k/split"}, except: host, run: mdAgainstOneDevice},
		{rows: []string{"md-1m/in-pool"}, except: host, run: mdInPool},
	})
}

func arrangingAgainstCUB(c *contest) {
	const small = 1 << 15
	report, nearCUDA := target{Of: ofValue}, target{ofRatio, atMost, 1.25}
	c.againstCUB(c.rows[0], request("sort %d %d", c.scaled(1<<24), c.scaled(20)), timesFaster(0.6), nearCUDA)
	c.againstCUB(c.rows[1], request("sort %d %d", small, c.scaled(200)), report, report)
	c.againstCUB(c.rows[2], request("select %d %d", c.scaled(1<<26), c.scaled(20)), timesFaster(0.7), nearCUDA)
	c.againstCUB(c.rows[3], request("select %d %d", small, c.scaled(200)), report, report)
}

func mdAgainstOneDevice(c *contest) {
	compare := func(row string, size int, goal target) {
		if c.quick {
			size = lj.MinSize
		}
		in := func(parts, rounds int) []string { return request("md %d %d %d", size, parts, rounds) }
		c.all().prepare(always(in(4, 1)...)) // builds the kernels, which would use up the time for samples
		whole := c.sampleBoth("one-device", in(4, c.scaled(20)), in(1, c.scaled(20)))
		c.compare(row, microseconds, goal, c.ours[0], whole)
	}
	compare(c.rows[0], 63, target{ofRatio, atMost, 1.05})
	small := target{Of: ofRatio}
	if c.entered[0] == config.BackendCUDA {
		small = target{ofRatio, atMost, 1.15}
	}
	compare(c.rows[1], 20, small)
}

func mdInPool(c *contest) {
	size := 63
	if c.quick {
		size = lj.MinSize
	}
	c.all().prepare(always(request("md-pool %d 4 1", size)...)) // a kernel's build would lengthen the run
	c.all().sample(3, 4*time.Second, always(request("md-pool %d 4 %d", size, c.scaled(100))...))
	c.report(c.rows[0], field("share", "%", 100), target{ofValue, atMost, 1})
}

func resizeAgainstCopying(c *contest) {
	c.all().sample(3, 2*time.Second, always(request("resize %d 8 20", c.scaled(1<<30))...))
	footprint := field("footprint", "x", 1)
	c.report(c.rows[0], microseconds, timesFaster(3))
	c.report(c.rows[1], footprint, target{ofValue, atMost, 1.05})
}
