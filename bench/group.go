package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

const (
	peerCUB   = "CUB"
	peerGraph = "cuda-graph-C"
	cgParts   = 4
)

func onCUDA(peer string) func(string) []string {
	return func(backend string) []string {
		if backend != config.BackendCUDA {
			return nil
		}
		return []string{peer}
	}
}

func groupExperiments() []experiment {
	hostSumRows := []string{"cg-64/host-sum", "cg-64/go-allocs", "cg-64/driver-allocs"}
	const host = config.BackendHost
	return inGroup("group", []experiment{
		{rows: []string{"sum", "scan"}, peers: onCUDA(peerCUB), shared: true, except: host, run: opsAgainstCUB},
		{rows: []string{"cg-64/graph"}, peers: onCUDA(peerGraph), except: host, run: cgAgainstC},
		{rows: hostSumRows, except: host, run: cgAgainstHostSums},
		{rows: []string{"cg-256/split"}, except: host, run: cgAgainstOneDevice},
	})
}

// agree fails the rivals unless they computed what gpuyard did.
func (c *contest) agree(what string) {
	ours := c.ours[0]
	for _, rival := range c.rivals {
		if ours.err != nil || rival.err != nil {
			continue
		}
		if a, b := ours.replies[0][what], rival.replies[0][what]; !(math.Abs(a-b) <= 1e-12*math.Abs(a)) {
			rival.err = fmt.Errorf("its %s is %v, and gpuyard's is %v", what, b, a)
		}
	}
}

func opsAgainstCUB(c *contest) {
	for i, share := range []float64{0.9, 0.6} {
		c.againstCUB(c.rows[i], request("%s %d %d", c.rows[i], c.scaled(1<<26), c.scaled(50)),
			timesFaster(share), target{ofRatio, atMost, 1.15})
	}
}

// againstCUB compares CUDA with CUB, and OpenCL with CUDA.
func (c *contest) againstCUB(row string, requests []string, ofCUDA, ofOpenCL target) {
	cuda := slices.IndexFunc(c.ours, func(t *trial) bool { return t.name == config.BackendCUDA })
	c.all().sample(5, time.Second, always(requests...))
	c.agree("result")
	for j, t := range c.ours {
		switch {
		case j == cuda:
			c.compare(row, microseconds, ofCUDA, t, c.rivals...)
		case cuda >= 0:
			c.compare(row, microseconds, ofOpenCL, t, c.ours[cuda])
		default:
			c.compare(row, microseconds, target{Of: ofValue}, t)
		}
	}
}

// cg is the request for some iterations on a cube, which --quick shrinks.
func (c *contest) cg(size, parts, iterations int, mode string) []string {
	if c.quick {
		size /= 4
	}
	return request("cg %d %d %d %s", size, parts, c.scaled(iterations), mode)
}

func cgAgainstC(c *contest) {
	for _, program := range []string{"cg", "reduce", "mover"} {
		c.share(program)
	}
	c.all().sample(5, time.Second, always(c.cg(64, cgParts, 200, "replay")...))
	c.agree("residual")
	goal := target{ofRatio, atMost, 1.25}
	if len(c.rivals) == 0 {
		goal = target{Of: ofValue}
	}
	c.report(c.rows[0], microseconds, goal)
}

// sampleBoth samples gpuyard with two requests, and gives the trial of the second.
func (c *contest) sampleBoth(name string, usual, other []string) *trial {
	variant := c.ours[0].variant(name)
	trials{c.ours[0], variant}.sample(5, time.Second, func(t *trial, _ int) []string {
		if t == variant {
			return other
		}
		return usual
	})
	return variant
}

func cgAgainstHostSums(c *contest) {
	hostSums := c.sampleBoth("host-sum", c.cg(64, cgParts, 600, "replay"), c.cg(64, cgParts, 100, "host-sum"))
	goal := timesFaster(2)
	if c.entered[0] == config.BackendCUDA {
		goal = timesFaster(5)
	}
	c.compare(c.rows[0], microseconds, goal, c.ours[0], hostSums)
	c.report(c.rows[1], goAllocations, noGoAllocation)
	c.report(c.rows[2], field("driver-allocs", "allocs", 1), target{ofValue, atMost, 0})
}

func cgAgainstOneDevice(c *contest) {
	whole := c.sampleBoth("one-device", c.cg(256, cgParts, 50, "replay"), c.cg(256, 1, 50, "replay"))
	c.compare(c.rows[0], microseconds, target{ofRatio, atMost, 1.15}, c.ours[0], whole)
}
