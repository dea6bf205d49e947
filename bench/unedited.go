package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/timeline"
)

// peerPlain is a program of peers/unedited.cu without devctl run.
const peerPlain = "plain"

var (
	ownTime   = field("ms", "ms", 1)
	wholeTime = field("process ms", "ms", 1)
	overlap   = field("overlap", "%", 100)
)

// unedited runs the programs of peers/unedited.cu.
type unedited struct {
	program func() (string, error)
	devctl  string
}

func uneditedExperiments(o options) []experiment {
	if o.library == "" {
		return nil
	}
	flags := func() ([]string, error) { return []string{"-arch=native", "-lcuda"}, nil }
	u := unedited{devctl: findDevctl(o.library), program: sync.OnceValues(func() (string, error) {
		return compilePeer(o.work, "unedited", flags)
	})}
	timed := func(program string, rounds int, q quantity, goal target) experiment {
		return experiment{rows: []string{program}, run: func(c *contest) {
			sample := func(under ...string) (reply, error) { return u.run(c, program, under) }
			ours, plain := u.alternate(c, rounds, sample)
			c.compare(program, q, goal, ours, plain)
		}}
	}
	all := []experiment{
		timed("pairs", 3, ownTime, timesFaster(50)),
		timed("pipeline", 3, ownTime, timesFaster(1.8)),
		timed("sort", 3, ownTime, timesFaster(1.8)),
		timed("pin", 3, ownTime, timesFaster(4)),
		timed("once", 11, ownTime, target{ofRatio, atMost, 1.01}),
		timed("start", 21, wholeTime, target{ofExtra, atMost, 20}),
		timed("grow", 1, ownTime, target{Of: ofSpeedup, Relation: completes}),
		{rows: []string{"overlap/kept", "overlap/reported"}, run: u.compareOverlap},
	}
	for i := range all {
		all[i].standalone, all[i].onlyOn = true, config.BackendCUDA
	}
	return inGroup("run", all)
}

// findDevctl prefers the one that is installed with the library.
func findDevctl(prefix string) string {
	for _, folder := range []string{"bin", "."} {
		if path, err := filepath.Abs(filepath.Join(prefix, folder, "devctl")); err == nil {
			if _, err = exec.LookPath(path); err == nil {
				return path
			}
		}
	}
	return "devctl"
}

// run runs one program to its end, behind the words of under if there are any.
func (u unedited) run(c *contest, program string, under []string) (reply, error) {
	path, err := u.program()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	words := slices.Concat(under, []string{path, program})
	child := exec.CommandContext(ctx, words[0], words[1:]...)
	var stderr bytes.Buffer
	child.Dir, child.Stderr = c.scratch, &stderr
	child.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GPUYARD_") })
	started := time.Now()
	output, err := child.Output()
	elapsed := time.Since(started)
	var milliseconds, result float64
	if err == nil {
		_, err = fmt.Sscan(string(output), &milliseconds, &result)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, excerpt(stderr.String()))
	}
	return reply{"ms": milliseconds, "result": result, "process ms": elapsed.Seconds() * 1000}, nil
}

// alternate takes samples under devctl run and plain, in turns. A result that differs fails ours.
func (u unedited) alternate(c *contest, rounds int, sample func(under ...string) (reply, error)) (ours, plain *trial) {
	ours, plain = &trial{name: config.BackendCUDA, ours: true}, &trial{name: peerPlain}
	under := map[*trial][]string{ours: {u.devctl, "run"}}
	order := trials{ours, plain}
	for range c.scaled(rounds) {
		for _, t := range order {
			r, err := sample(under[t]...)
			t.replies, t.err = append(t.replies, r), cmp.Or(t.err, err)
		}
		last := len(ours.replies) - 1
		if got, want := ours.replies[last]["result"], plain.replies[last]["result"]; plain.err == nil && got != want {
			ours.err = cmp.Or(ours.err, fmt.Errorf("the result is %.0f, and %.0f without devctl run", got, want))
		}
		slices.Reverse(order)
	}
	return ours, plain
}

// compareOverlap takes as the program's own overlap the time that four streams save, as a share of the copies' time.
func (u unedited) compareOverlap(c *contest) {
	file := filepath.Join(c.scratch, "unedited.json")
	ours, plain := u.alternate(c, 3, func(under ...string) (r reply, err error) {
		recorded := len(under) != 0
		if recorded {
			under = slices.Concat(under, []string{"--timeline", file})
		}
		times := map[string]float64{}
		for _, program := range []string{"copies", "kernels", "streams"} {
			if r, err = u.run(c, program, under); err != nil {
				return nil, err
			}
			times[program] = r["ms"]
		}
		r["overlap"] = (times["copies"] + times["kernels"] - times["streams"]) / times["copies"]
		if recorded {
			r["reported"], err = reportedOverlap(file)
		}
		return r, err
	})
	c.compare("overlap/kept", overlap, target{ofRatio, atLeast, 0.97}, ours, plain)

	own := ours.median(overlap)
	own.Name = "the program"
	reported := ours.median(field("reported", "%", 100))
	c.add(row{
		Name: c.name(ours.name, "overlap/reported"), Unit: "%", Ours: reported, Peers: []figure{own},
		Target: target{ofDistance, atMost, 5},
	})
}

func reportedOverlap(file string) (float64, error) {
	recordings, err := timeline.ReadFiles(file)
	if err != nil {
		return 0, err
	}
	devices := timeline.Analyze(recordings...).Devices
	if len(devices) != 1 || devices[0].Overlap == nil {
		return 0, errors.New("the timeline does not have the copies of one device")
	}
	return *devices[0].Overlap, nil
}
