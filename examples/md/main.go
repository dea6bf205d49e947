// Md melts a Lennard-Jones crystal on all the selected devices of all the ranks, and checks that energy is conserved.
// The atoms end with the same bits on any number of devices of one kind. The solver is in package lj.
//
//	go run ./examples/md [--size 10] [--steps 200] [--config FILE]
//	mpirun -n 4 ./md --config configs/mpi-rank.yaml
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/examples/md/lj"
	"github.com/gpuyard/gpuyard/group"
)

// mostDrift is the share of its energy that the liquid may gain or lose.
const mostDrift = 1e-3

func main() {
	size := flag.Int("size", 10, "unit cells on a side, each of four atoms")
	steps := flag.Int("steps", 200, fmt.Sprint("time steps, a multiple of ", lj.StepsPerRound))
	configFile := flag.String("config", os.Getenv(config.FileVariable), "a configuration file")
	flag.Parse()
	if *size < lj.MinSize || *size > lj.MaxSize || *steps < 2*lj.StepsPerRound || *steps%lj.StepsPerRound != 0 {
		fmt.Fprintf(os.Stderr, "md: the size must be from %d to %d, and the steps a multiple of %d from %d on\n",
			lj.MinSize, lj.MaxSize, lj.StepsPerRound, 2*lj.StepsPerRound)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for queued work
	if err := run(ctx, *size, *steps, *configFile); err != nil {
		fmt.Fprintln(os.Stderr, "md:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, size, steps int, configFile string) (err error) {
	cfg, err := config.Load(configFile)
	if err != nil {
		return err
	}
	m, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, m.Close()) }()
	g, err := group.World(m, "compute")
	if err != nil {
		return err
	}
	for _, d := range m.Devices() {
		fmt.Println(d)
	}
	liquid, err := lj.New(g, size)
	defer func() { err = cmp.Or(err, liquid.Free()) }()
	if err != nil {
		return err
	}
	out := io.Writer(os.Stdout) // for what one rank says on behalf of all
	if rank, _ := g.Rank(); rank != 0 {
		out = io.Discard
	}
	return simulate(ctx, out, g, liquid, lj.Atoms(size), steps)
}

func simulate(ctx context.Context, out io.Writer, g *group.Group, liquid *lj.Liquid, atoms, steps int) error {
	if err := liquid.Round(); err != nil {
		return err
	}
	before, _, err := liquid.Measure()
	started := time.Now()
	for done := lj.StepsPerRound; done < steps && err == nil; done += lj.StepsPerRound {
		err = cmp.Or(liquid.Round(), g.Interrupted(ctx))
	}
	if err != nil {
		return err
	}
	after, checksum, err := liquid.Measure()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d atoms, %d steps, %v a step\n", atoms, steps,
		time.Since(started)/time.Duration(steps-lj.StepsPerRound))
	fmt.Fprintf(out, "energy of an atom: %.6f, and then %.6f\n", before/float64(atoms), after/float64(atoms))
	fmt.Fprintf(out, "atoms' hash: %016x\n", checksum)
	if drift := math.Abs(after/before - 1); !(drift <= mostDrift) {
		return fmt.Errorf("check failed: the energy has changed by %.2g of itself", drift)
	}
	fmt.Fprintln(out, "check passed")
	return nil
}
