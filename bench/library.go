package main

import (
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

// fromC is gpuyard's contender in the rows that call libgpuyard.so.
const fromC = "libgpuyard"

func libraryCommand(o options) command {
	flags := func() ([]string, error) {
		prefix, err := filepath.Abs(o.library)
		if err != nil {
			return nil, err
		}
		cuda, err := cudaFlags()
		ours := []string{"-I" + filepath.Join(prefix, "include"), "-lgpuyard"}
		return slices.Concat(ours, libraryPath(filepath.Join(prefix, "lib")), cuda), err
	}
	return command{program: sync.OnceValues(func() (string, error) { return compilePeer(o.work, "c_library", flags) })}
}

func libraryExperiments(o options) []experiment {
	if o.library == "" {
		return nil
	}
	torch := named(peerTorch)
	all := []experiment{
		{rows: []string{"pair"}, peers: torch, run: func(c *contest) { c.timePair(timesFaster(1.5)) }},
		{rows: []string{"churn"}, peers: torch, run: func(c *contest) { c.timeChurn(timesFaster(3)) }},
		{rows: []string{"threads/first", "threads/later"}, peers: torch, run: func(c *contest) {
			c.timeThreads(timesFaster(30))
		}},
		runFromC("particles", func() workload { return particles(o.seed) }),
		runFromC("mesh", func() workload { return mesh(o.seed) }),
	}
	for i := range all {
		all[i].contender, all[i].onlyOn = fromC, config.BackendCUDA
	}
	return inGroup("capi", all)
}

// runFromC also times a warm pass. Large blocks miss the library's caches, so that shows what calls into Go cost.
func runFromC(name string, generate func() workload) experiment {
	r := wholeRun{name, func() (workload, error) { return generate(), nil }}
	rows := r.rows("first-pass", "warm")
	return experiment{rows: rows, peers: named(peerExpandable), run: func(c *contest) {
		w := r.workload(c)
		pass := c.playAll("first", w)
		c.all().sample(freshRounds, time.Second/2, always("reset", pass, "clear"))
		c.report(rows[0], w.wholeTime(), target{ofRatio, below, 1})
		c.all().warmSample(rounds, time.Second/10, always(pass, "clear"))
		c.report(rows[1], field("ns", "ns/pair", w.opsPerPair()), target{Of: ofSpeedup})
	}}
}
