package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// freshRounds is how many new pools a first pass is timed on.
const freshRounds = 3

// A wholeRun is a workload that is measured from a pool's first allocation.
type wholeRun struct {
	name string
	load func() (workload, error)
}

func wholeRuns(o options) ([]experiment, error) {
	made := func(name string, generate func(seed int) workload) wholeRun {
		return wholeRun{name, func() (workload, error) { return generate(o.seed), nil }}
	}
	all := []wholeRun{
		made("mixed", mixed), made("growth", func(int) workload { return growth() }),
		made("particles", particles), made("mesh", mesh), made("phases", phases),
	}
	traces, err := tracesIn(o.traces)
	var experiments []experiment
	for _, run := range append(all, traces...) {
		experiments = append(experiments, run.unlimited(), run.tail(), run.limited())
	}
	return append(experiments, all[2].withKernel()), err
}

func tracesIn(dir string) (all []wholeRun, err error) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("--traces: %w", err)
	}
	for _, entry := range entries {
		if name, isTrace := strings.CutSuffix(entry.Name(), ".csv"); isTrace {
			all = append(all, wholeRun{"trace/" + name, func() (workload, error) {
				t, err := trace.ReadFile(filepath.Join(dir, entry.Name()))
				return fromTrace(t), err
			}})
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("--traces: %s has no .csv file", dir)
	}
	return all, nil
}

func (r wholeRun) rows(names ...string) []string {
	for i := range names {
		names[i] = r.name + "/" + names[i]
	}
	return names
}

// workload is only the start of it under --quick. Shrunk sizes would be mostly rounding to pages.
func (r wholeRun) workload(c *contest) workload {
	w, err := r.load()
	c.all().fail(err)
	return w[:min(len(w), max(c.scaled(len(w)), quickDivisor))]
}

// wholeTime is the time of a pass, with the footprint of the same pass beside it.
func (w workload) wholeTime() quantity {
	return field("ns", "ms", float64(len(w))/1e6).besides(w.footprint())
}

func (w workload) footprint() quantity { return field("reserved", "x live", 1/float64(w.peakLive())) }

// onNewPool publishes a workload, and gives the script that has a new pool replay it in the way that a verb names.
func (c *contest) onNewPool(verb string, w workload) script {
	return always("reset", fmt.Sprint(verb, " ", len(w), " ", c.publish(verb, w)))
}

// against adds a row for one backend that shows every peer, and is judged by the named ones.
func (c *contest) against(name string, q quantity, goal target, ours *trial, peers ...string) {
	r := c.newRow(name, q, goal, ours, c.rivals)
	r.Against = peers
	c.add(r)
}

// leastSample is the ops in a warm sample, so that a short trace is not timed on cold caches alone.
const leastSample = 20_000

// unlimited times the first pass on new pools, and then further passes on the last of them. Pages are compared with
// the peers that map pages, and OpenCL's slabs with PyTorch's.
func (r wholeRun) unlimited() experiment {
	rows := r.rows("first-pass", "beaten-by", "footprint", "warm", "driver-calls")
	return experiment{rows: rows, peers: poolPeers, run: func(c *contest) {
		w := r.workload(c)
		c.all().sample(freshRounds, time.Second/2, always("reset", c.playAll("first", w), "clear"))
		for _, t := range c.ours {
			if t.name == config.BackendOpenCL {
				c.against(rows[0], w.wholeTime(), target{ofRatio, atMost, 1}, t, peerTorch)
				c.against(rows[1], w.wholeTime(), target{Of: ofBeatenBy}, t)
			} else {
				c.against(rows[0], w.wholeTime(), target{ofRatio, atMost, 0.5}, t, peerAsync, peerExpandable)
				c.against(rows[1], w.wholeTime(), target{ofBeatenBy, atMost, 0}, t)
			}
		}

		passes := always(c.playAll("passes", w.repeated(c.scaled(leastSample))))
		c.all().warmSample(rounds, time.Second/10, passes)
		pair := field("ns", "ns/pair", w.opsPerPair())
		for _, t := range c.ours {
			goal, peer := target{ofRatio, atMost, 1.02}, peerExpandable
			if t.name == config.BackendOpenCL {
				goal.Bound, peer = 1.05, peerTorch
			}
			c.against(rows[2], w.footprint().besides(pair), goal, t, peer)
		}
		c.report(rows[3], pair.besides(w.footprint()), timesFaster(4))
		c.report(rows[4], field("calls", "calls", 1), target{ofValue, atMost, 0})
	}}
}

// tail times each allocation of a first pass.
func (r wholeRun) tail() experiment {
	rows := r.rows("p99.9")
	return experiment{rows: rows, peers: named(peerExpandable), except: config.BackendOpenCL, run: func(c *contest) {
		w := r.workload(c)
		c.all().sample(freshRounds, time.Second/4, c.onNewPool("each", w))
		c.report(rows[0], field("p99.9", "µs", 1e-3), target{ofRatio, below, 1})
	}}
}

// limited runs under a pool.max a little above the peak, and under the one that devctl tune prints. A row fails if
// its run does not fit.
func (r wholeRun) limited() experiment {
	loose, tight := 1.10, 1.05
	if strings.Contains(r.name, "phases") {
		loose, tight = 1.35, 1.30 // its scattered small buffers pin that many pages
	}
	rows := r.rows(fmt.Sprintf("limit-%.2f", loose), fmt.Sprintf("limit-%.2f", tight), "limit-tuned")
	return experiment{rows: rows, peers: named(peerAsync), except: config.BackendOpenCL, run: func(c *contest) {
		w := r.workload(c)
		pass, peak := c.playAll("limited", w), float64(w.peakLive())
		c.rivals.sample(freshRounds, time.Second/4, always("reset", pass))
		tuned, err := w.tunedLimit()
		c.ours.fail(err)
		for i, limit := range []int{int(loose * peak), int(tight * peak), tuned} {
			goal, samples := target{ofRatio, atMost, 2}, freshRounds
			if i != 0 {
				goal, samples = target{Of: ofRatio, Relation: completes}, 1
			}
			for _, t := range c.ours {
				if t = t.variant(t.name); c.only.MatchString(c.name(t.name, rows[i])) {
					t.process.start() // a run that did not fit has ended it
					trials{t}.sample(samples, time.Second/4, always(fmt.Sprint("reset ", limit), pass))
					c.against(rows[i], w.wholeTime(), goal, t)
				}
			}
		}
	}}
}

// withKernel has a kernel write each new buffer, from the first allocation to the end of the device's work.
func (r wholeRun) withKernel() experiment {
	rows := r.rows("kernel/whole-run", "kernel/share")
	return experiment{rows: rows, peers: poolPeers, except: config.BackendHost, run: func(c *contest) {
		w := r.workload(c)
		// The peers run the kernel that gpuyard compiles for CUDA.
		if i := slices.Index(c.entered, config.BackendCUDA); i >= 0 {
			c.ours[i].ask("export write_all")
		} else {
			c.rivals = nil
		}
		c.all().sample(freshRounds, time.Second, c.onNewPool("write", w))
		c.report(rows[0], w.wholeTime(), target{Of: ofRatio})
		for _, t := range c.ours {
			c.against(rows[1], field("share", "% of run", 100), target{ofValue, below, 1}, t)
		}
	}}
}
