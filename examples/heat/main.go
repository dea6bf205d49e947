// Heat solves 3D heat diffusion on all the selected devices of all the ranks, and checks the answer against the
// analytic solution. Each device holds a slab of the cube, and sends its edges to its neighbours while it computes its
// interior.
//
//	go run ./examples/heat [--size 96] [--steps 200] [--config FILE]
//	mpirun -n 4 ./heat --config configs/mpi-rank.yaml
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/inspect"
)

func main() {
	problem, configFile := ParseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for queued work

	err := run(ctx, problem, configFile)
	if errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "heat: interrupted")
		os.Exit(130)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "heat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, problem Problem, configFile string) (err error) {
	cfg, err := config.Load(configFile)
	if err != nil {
		return err
	}
	m, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, m.Close()) }()

	server, err := inspect.Serve(m) // for devctl top
	if err != nil {
		fmt.Fprintln(os.Stderr, "heat: warning:", err)
	}
	defer func() { err = cmp.Or(err, server.Close()) }()

	g, err := group.World(m, "compute")
	if err != nil {
		return err
	}
	for _, note := range m.Notes() {
		say(g, note)
	}
	for _, d := range m.Devices() {
		say(g, d.String())
	}
	out := io.Writer(os.Stdout) // for what one rank says on behalf of all
	if rank, _ := g.Rank(); rank != 0 {
		out = io.Discard
	}

	s, err := NewSolver(g, problem)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Free()) }()

	if err := s.Run(ctx, out, m); err != nil {
		return err
	}
	result, err := s.Result()
	if err != nil {
		return err
	}
	return problem.Check(out, result)
}

// say prints a line that concerns only this rank.
func say(g *group.Group, line string) {
	if rank, ranks := g.Rank(); ranks > 1 {
		line = fmt.Sprintf("rank %d: %s", rank, line)
	}
	fmt.Println(line)
}
