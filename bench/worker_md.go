package main

import (
	"context"
	"errors"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/examples/md/lj"
	"github.com/gpuyard/gpuyard/group"
)

// md SIZE PARTS ROUNDS splits the device, and times a step of examples/md after two rounds. It also gives the energy.
func (w *worker) md(a arguments) (_ reply, err error) {
	g, err := w.splitInto(a.number(1))
	if err != nil {
		return nil, err
	}
	liquid, err := lj.New(g, a.number(0))
	defer func() { err = errors.Join(err, liquid.Free()) }()
	run := func(rounds int) (err error) {
		for i := 0; i < rounds && err == nil; i++ {
			err = liquid.Round()
		}
		return errors.Join(err, g.Sync(context.Background()))
	}
	if err == nil {
		err = run(2)
	}
	if err != nil {
		return nil, err
	}
	r, err := w.timed(a.number(2)*lj.StepsPerRound, func() error { return run(a.number(2)) })
	if err == nil {
		r["energy"], _, err = liquid.Measure()
	}
	return r, err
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
