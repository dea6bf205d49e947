//go:build mpi && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	w := startMPI()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, w, problem, configFile); errors.Is(err, context.Canceled) {
		fmt.Fprintf(os.Stderr, "heat-mpi: rank %d: interrupted\n", w.rank)
		w.abort(130)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "heat-mpi: rank %d: %v\n", w.rank, err)
		w.abort(1)
	}
	w.finish()
}

func run(ctx context.Context, w world, problem heat.Problem, configFile string) (err error) {
	cfg, err := config.Load(configFile)
	if err != nil {
		return err
	}
	if len(cfg.Devices.List) == 0 {
		cfg.Devices.LocalRank = true
	}
	if len(cfg.Devices.List) > 1 || cfg.Split > 1 {
		return errors.New("a rank drives one device; set devices to local-rank and split to 1")
	}
	m, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	server, serveErr := inspect.Serve(m) // for devctl top
	if serveErr != nil {
		fmt.Fprintf(os.Stderr, "heat-mpi: rank %d: warning: %v\n", w.rank, serveErr)
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	device := m.Devices()[0]
	for _, line := range append(m.Notes(), device.String()) {
		fmt.Printf("rank %d: %s\n", w.rank, line)
	}

	g, err := group.All(m, "compute")
	if err != nil {
		return err
	}
	copies, err := device.Queue("copy")
	if err != nil {
		return err
	}
	lo, hi := devmgr.Divide(problem.Size, w.rank, w.ranks)
	s, err := heat.NewSolver(g, problem, lo, hi)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Free()) }()

	out := io.Discard
	if w.rank == 0 {
		out = os.Stdout
	}
	if err := s.Run(ctx, out, m, func() error { return step(ctx, w, s, copies) }); err != nil {
		return err
	}
	part, err := s.Result()
	if err != nil {
		return err
	}
	if whole := w.merge(part); w.rank == 0 {
		return problem.Check(out, whole)
	}
	return nil
}

// step does one time step. The host waits only for the copy queue and for MPI, while the interior computes.
func step(ctx context.Context, w world, s *heat.Solver, copies *devmgr.Queue) (err error) {
	compute, planes := s.Group.Queues()[0], s.Field.Interior(0)
	below, above := s.Ghosts(0)
	// The edges go out through one pinned buffer and the halos come in through another, the lower side first.
	var scratch devmgr.Scope
	defer func() { err = errors.Join(err, scratch.Free()) }()
	cut, end := below.Len(), below.Len()+above.Len()
	edges, edgesErr := devmgr.AllocPinnedIn[float32](&scratch, copies, end)
	halos, halosErr := devmgr.AllocPinnedIn[float32](&scratch, copies, end)
	if err := errors.Join(edgesErr, halosErr); err != nil {
		return err
	}

	if err := errors.Join(
		copies.After(compute),
		devmgr.Copy(copies, edges.Slice(0, cut), planes.Slice(0, cut)),
		devmgr.Copy(copies, edges.Slice(cut, end), planes.Slice(planes.Len()-above.Len(), planes.Len())),
		s.Interior(),
	); err != nil {
		return err
	}

	sent, sentErr := edges.Host(ctx)
	received, receivedErr := halos.Host(ctx)
	if err := errors.Join(sentErr, receivedErr); err != nil {
		return err
	}
	w.swap(sent[:cut], received[:cut], sent[cut:], received[cut:])

	return errors.Join(
		devmgr.Copy(copies, below, halos.Slice(0, cut)),
		devmgr.Copy(copies, above, halos.Slice(cut, end)),
		compute.After(copies),
		s.Edges(),
	)
}
