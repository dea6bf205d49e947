// Cg solves Poisson's equation in a cube by conjugate gradients, on all the selected devices of all the ranks, and
// checks the answer. Ctrl-C writes a checkpoint, and --restart goes on from it to the same bits, on any number of ranks
// and devices of one kind.
//
//	go run ./examples/cg [--size 64] [--restart] [--config FILE]
//	mpirun -n 4 ./cg --config configs/mpi-rank.yaml
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/inspect"
)

var (
	size       = flag.Int("size", 64, "`cells` along each side of the cube, from 1 to 1024")
	hostSum    = flag.Bool("host-sum", false, "sum dot products on the host, which cannot be captured, to compare")
	checkpoint = flag.String("checkpoint", "cg.checkpoint", "the `file` that Ctrl-C writes and --restart reads")
	restart    = flag.Bool("restart", false, "go on from the checkpoint, with the same --size")
	configFile = flag.String("config", os.Getenv(config.FileVariable), "configuration `file`")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("cg: ")
	flag.Parse()
	if flag.NArg() > 0 || *size < 1 || *size > 1024 {
		log.Fatal("it takes only flags, and --size must be from 1 to 1024; see --help")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the checkpoint

	err := run(ctx)
	if errors.Is(err, context.Canceled) {
		os.Exit(130)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	cfg, err := config.Load(*configFile)
	if err != nil {
		return err
	}
	m, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, m.Close()) }()
	_, _ = inspect.Serve(m) // for devctl top, which the solver can do without

	g, err := group.World(m, "compute")
	if err != nil {
		return err
	}
	s := &solver{manager: m, group: g, n: *size}
	defer func() { err = cmp.Or(err, s.free()) }()
	if err := s.allocate(); err != nil {
		return err
	}
	if *restart {
		err = s.load(*checkpoint)
	} else {
		err = s.start()
	}
	if err != nil {
		return err
	}
	say(g, m.Devices())

	first := s.iteration
	start := time.Now()
	err = s.solve(ctx)
	if errors.Is(err, context.Canceled) {
		// If the checkpoint cannot be written, that matters more than the interrupt.
		return cmp.Or(s.save(*checkpoint), err)
	}
	if err != nil {
		return err
	}
	iterations := s.iteration - first
	if isFirstRank(g) {
		fmt.Printf("speed: %v an iteration\n", time.Since(start)/time.Duration(iterations))
	}
	if traffic := g.Traffic(); traffic.Messages != 0 {
		say(g, fmt.Sprintf("sent %.1f messages and %d bytes an iteration",
			float64(traffic.Messages)/float64(iterations), traffic.Sent/int64(iterations)))
	}
	return s.check()
}

func isFirstRank(g *group.Group) bool {
	rank, _ := g.Rank()
	return rank == 0
}

// say prints a line that concerns only this rank.
func say(g *group.Group, what any) {
	if rank, ranks := g.Rank(); ranks > 1 {
		what = fmt.Sprintf("rank %d: %v", rank, what)
	}
	fmt.Println(what)
}
