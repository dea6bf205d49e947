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
	for i, run := range []struct {
		size, rounds int
		most         float64
	}{{63, 5, 1.05}, {20, 20, 1.15}} {
		if c.quick {
			run.size = lj.MinSize
		}
		in := func(parts int) []string { return request("md %d %d %d", run.size, parts, c.scaled(run.rounds)) }
		whole := c.sampleBoth("one-device", in(4), in(1))
		c.compare(c.rows[i], microseconds, target{ofRatio, atMost, run.most}, c.ours[0], whole)
	}
}

func mdInPool(c *contest) {
	size := 63
	if c.quick {
		size = lj.MinSize
	}
	c.all().sample(3, 4*time.Second, always(request("md-pool %d 4 %d", size, c.scaled(100))...))
	c.report(c.rows[0], field("share", "%", 100), target{ofValue, atMost, 1})
}

func resizeAgainstCopying(c *contest) {
	c.all().sample(3, 2*time.Second, always(request("resize %d 8 20", c.scaled(1<<30))...))
	footprint := field("footprint", "x", 1)
	c.report(c.rows[0], microseconds, timesFaster(3))
	c.report(c.rows[1], footprint, target{ofValue, atMost, 1.05})
}
