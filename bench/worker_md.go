package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/examples/md/lj"
	"github.com/gpuyard/gpuyard/group"
)

// md SIZE PARTS ROUNDS splits the device, and times a step of examples/md after five rounds. It also gives the energy.
func (w *worker) md(a arguments) (_ reply, err error) {
	g, err := w.splitInto(a.number(1))
	if err != nil {
		return nil, err
	}
	liquid, err := lj.New(g, a.number(0))
	defer func() { err = errors.Join(err, liquid.Free()) }()
	if err == nil {
		err = runRounds(g, liquid, 5)
	}
	if err != nil {
		return nil, err
	}
	r, err := w.timed(a.number(2)*lj.StepsPerRound, func() error { return runRounds(g, liquid, a.number(2)) })
	if err == nil {
		r["energy"], _, err = liquid.Measure()
	}
	return r, err
}

// md-pool SIZE PARTS ROUNDS gives the share of examples/md's time loop that is spent in the pools. It starts at the
// first step, so it takes in all their growth but that for the starting atoms and their upload.
func (w *worker) mdInPool(a arguments) (_ reply, err error) {
	g, err := w.splitInto(a.number(1))
	if err != nil {
		return nil, err
	}
	liquid, err := lj.New(g, a.number(0))
	defer func() { err = errors.Join(err, liquid.Free()) }()
	if err != nil {
		return nil, err
	}
	share, err := shareIn(reflect.TypeFor[bufpool.Pool]().PkgPath(), func() error {
		return runRounds(g, liquid, a.number(2))
	})
	return reply{"share": share}, err
}

func runRounds(g *group.Group, liquid *lj.Liquid, rounds int) (err error) {
	for i := 0; i < rounds && err == nil; i++ {
		err = liquid.Round()
	}
	return errors.Join(err, g.Sync(context.Background()))
}

// shareIn gives the share of run's time in which some goroutine is inside a package, whether it works, waits or is in
// the driver. It looks at the stacks about every millisecond, since timing each call would cost more than the calls do.
func shareIn(path string, run func() error) (float64, error) {
	result := make(chan error)
	go func() { result <- run() }()
	isInside := func(stack runtime.StackRecord) bool {
		return slices.ContainsFunc(stack.Stack(), func(pc uintptr) bool {
			return strings.HasPrefix(runtime.FuncForPC(pc).Name(), path+".")
		})
	}
	stacks := make([]runtime.StackRecord, 1024)
	var inside time.Duration
	for started, last := time.Now(), time.Now(); ; {
		select {
		case err := <-result:
			return inside.Seconds() / time.Since(started).Seconds(), err
		case <-time.After(time.Millisecond):
		}
		n, ok := runtime.GoroutineProfile(stacks)
		if !ok {
			return 0, errors.Join(fmt.Errorf("there are %d goroutines, too many to look at", n), <-result)
		}
		now := time.Now()
		if slices.ContainsFunc(stacks[:n], isInside) {
			inside += now.Sub(last)
		}
		last = now
	}
}

// splitInto opens the device again, as a group of so many parts.
func (w *worker) splitInto(parts int) (*group.Group, error) {
	cfg := w.config()
	cfg.Devices.List, cfg.Split = []config.Selector{{Backend: w.backend, Index: w.device.Info().Ordinal}}, parts
	if err := w.open(cfg); err != nil {
		return nil, err
	}
	return group.All(w.manager, "compute")
}
