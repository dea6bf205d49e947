package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	rounds      = 5 // for ratios far from 1
	fineRounds  = 21
	threads     = 16
	threadSlots = 256
)

// named is peers for any backend that has a driver.
func named(names ...string) func(backend string) []string {
	return func(backend string) []string {
		if backend == config.BackendHost {
			return nil
		}
		return names
	}
}

var (
	poolPeers = named(peerAsync, peerTorch, peerExpandable)
	allPeers  = named(peerRaw, peerAsync, peerTorch, peerExpandable)
)

func poolExperiments(o options) ([]experiment, error) {
	runs, err := wholeRuns(o)
	all := slices.Concat([]experiment{
		// First, because it needs new processes.
		{rows: []string{"goroutines-64/memory", "goroutines-64/contexts"}, run: hostMemory},
		{rows: []string{"pair", "pair/raw", "pair/go-allocs", "pair/driver-calls"}, peers: allPeers, run: pair},
		{rows: []string{"churn", "churn/go-allocs"}, peers: allPeers, run: churnSpeed},
		{rows: []string{"threads/first", "threads/later", "threads/go-allocs"}, peers: allPeers, run: threadSpeed},
		{rows: []string{"polled-pair"}, except: config.BackendOpenCL, run: polledPair},
		pinnedPair(mib, 50), pinnedPair(256*mib, 1),
		{rows: []string{"holes/time", "holes/heap"}, run: manyHoles},
	}, runs)
	for i := range all {
		all[i].shared = true
	}
	return inGroup("pool", all), err
}

const mostPairs = 200_000

// pairs is how many a contender does in a pass. The slow ones do the start of the same list.
func (c *contest) pairs(t *trial) int {
	switch t.name {
	case peerRaw:
		return c.scaled(1000)
	case peerAsync:
		return c.scaled(50_000)
	}
	return c.scaled(mostPairs)
}

// publish saves workloads where the contenders find them, and gives the files' names.
func (c *contest) publish(name string, workloads ...workload) string {
	files := make([]string, len(workloads))
	for i, w := range workloads {
		files[i] = fmt.Sprintf("%s-%d.ops", name, i)
		c.all().fail(w.save(filepath.Join(c.scratch, files[i])))
	}
	return strings.Join(files, " ")
}

// play is the request to replay the first count ops of each file, on a thread and a queue each.
func play(count int, files string) string { return fmt.Sprintf("play %d %s", count, files) }

// playAll publishes a workload, and gives the request to replay all of it.
func (c *contest) playAll(name string, w workload) string { return play(len(w), c.publish(name, w)) }

func (c *contest) timePair(goal target) {
	c.all().warmSample(rounds, time.Minute, func(t *trial, _ int) []string {
		return request("pair %d %d", mib, c.pairs(t))
	})
	c.report("pair", nanoseconds, goal)
}

func pair(c *contest) {
	c.timePair(timesFaster(7))
	for _, t := range c.ours {
		c.compare("pair/raw", nanoseconds, timesFaster(500), t, c.rivals[:min(1, len(c.rivals))]...)
	}
	c.report("pair/go-allocs", goAllocations, noGoAllocation)
	c.report("pair/driver-calls", field("calls", "calls", 1), target{ofValue, atMost, 0})
}

func (c *contest) timeChurn(goal target) {
	const slots = 1024
	c.all().prepare(always(c.playAll("fill", smallChurn(9, 4096, slots))))
	var files []string
	for seed := 1; seed <= rounds+1; seed++ {
		files = append(files, c.publish(fmt.Sprint("churn", seed), smallChurn(seed, c.scaled(mostPairs), slots)))
	}
	c.all().warmSample(rounds, time.Minute, func(t *trial, round int) []string {
		return []string{play(c.pairs(t), files[round])}
	})
	c.report("churn", nanoseconds, goal)
}

func churnSpeed(c *contest) {
	c.timeChurn(timesFaster(5))
	c.report("churn/go-allocs", goAllocations, noGoAllocation)
}

// timeThreads times the first pass after a short warm-up, when pools still grow, and then later passes of new sizes.
// A pass takes the slowest peers seconds, so they may do only one of each.
func (c *contest) timeThreads(goal target) {
	const warmUp = 4096
	count := func(t *trial) int { return max(c.pairs(t)/8, 100) }
	lists := func(seed, count int) string {
		each := make([]workload, threads)
		for i := range each {
			each[i] = smallChurn(seed+i, count, c.scaled(threadSlots))
		}
		return c.publish(fmt.Sprint("threads", seed), each...)
	}
	warm := lists(100, warmUp)
	var passes []string
	for pass := range rounds + 1 {
		passes = append(passes, lists(200+100*pass, count(c.ours[0])))
	}
	throughput := quantity{unit: "M pairs/s", rate: true, of: func(r reply) float64 { return 1e3 / r["ns"] }}
	c.all().sample(3, time.Second, func(t *trial, _ int) []string {
		return []string{"reset", play(min(count(t), warmUp), warm), play(count(t), passes[0])}
	})
	c.report("threads/first", throughput, goal)
	c.all().sample(rounds, time.Second/2, func(t *trial, round int) []string {
		return []string{play(count(t), passes[round+1])}
	})
	c.report("threads/later", throughput, goal)
}

func threadSpeed(c *contest) {
	c.timeThreads(timesFaster(50))
	c.report("threads/go-allocs", goAllocations, noGoAllocation)
}

func pinnedPair(size, rawPairs int) experiment {
	name := "pinned-pair/" + sizeName(size)
	return experiment{rows: []string{name}, peers: named(peerPinned), run: func(c *contest) {
		c.all().warmSample(rounds, time.Second/2, func(t *trial, _ int) []string {
			if t.ours {
				return request("pinned-pair %d %d", c.scaled(size), c.pairs(t))
			}
			return request("pair %d %d", c.scaled(size), rawPairs)
		})
		c.report(name, nanoseconds, timesFaster(1000))
	}}
}

func sizeName(size int) string {
	if size < mib {
		return fmt.Sprint(size/kib, "KiB")
	}
	return fmt.Sprint(size/mib, "MiB")
}

// manyHoles churns a pool that has 100,000 free blocks, and one that has 1,000. Metadata is linear if a live buffer
// costs the first no more Go heap than the second.
func manyHoles(c *contest) {
	pass := c.playAll("pass", smallChurn(1, c.scaled(mostPairs), threadSlots))
	for _, many := range c.ours {
		few := many.variant("1,000 holes")
		dig := map[*trial]string{
			many: c.playAll("many", holes(c.scaled(100_000), threadSlots)),
			few:  c.playAll("few", holes(c.scaled(1000), threadSlots)),
		}
		trials{many, few}.sample(rounds, time.Second, func(t *trial, _ int) []string {
			return []string{"reset", "mark-heap", dig[t], "heap", pass, pass}
		})
		c.compare("holes/time", nanoseconds, target{ofRatio, atMost, 1.5}, many, few)
		c.compare("holes/heap", field("heap", "B/buffer", 1), target{ofRatio, atMost, 1.5}, many, few)
	}
}

// hostMemory has a new process work from one goroutine, and then from 64.
func hostMemory(c *contest) {
	for _, crowd := range c.ours {
		one := crowd.variant("1 goroutine")
		trials{one}.once(always("crowd 1"))
		trials{crowd}.once(always("crowd 64"))
		c.compare("goroutines-64/memory", field("rss", "MiB", 1.0/mib), target{ofRatio, below, 1.1}, crowd, one)
		c.compare("goroutines-64/contexts", field("contexts", "contexts", 1), target{ofValue, atMost, 1}, crowd)
	}
}
