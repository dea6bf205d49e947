// Heat solves 3D heat diffusion on all the selected devices, and checks the answer against the analytic solution.
// Each device holds a slab of the cube, and sends its edges to its neighbours while it computes its own interior.
//
//	go run ./examples/heat [--size 96] [--steps 200] [--config FILE]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/examples/internal/heat"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/inspect"
)

func main() {
	problem, configFile := heat.ParseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for queued work
	if err := run(ctx, problem, configFile); errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "heat: interrupted")
		os.Exit(130)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "heat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, problem heat.Problem, configFile string) (err error) {
	cfg, err := config.Load(configFile)
	if err != nil {
		return err
	}
	m, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	server, serveErr := inspect.Serve(m) // for devctl top
	if serveErr != nil {
		fmt.Fprintln(os.Stderr, "heat: warning:", serveErr)
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	for _, note := range m.Notes() {
		fmt.Println(note)
	}
	for _, d := range m.Devices() {
		fmt.Println(d)
	}

	g, err := group.All(m, "compute")
	if err != nil {
		return err
	}
	s, err := heat.NewSolver(g, problem, 0, problem.Size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Free()) }()

	// A step waits for no device, so one goroutine keeps them all busy.
	step := func() error { return errors.Join(group.ExchangeDuring(g, s.Field, s.Interior), s.Edges()) }
	if err := s.Run(ctx, os.Stdout, m, step); err != nil {
		return err
	}
	result, err := s.Result()
	if err != nil {
		return err
	}
	return problem.Check(os.Stdout, result)
}
