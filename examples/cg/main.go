// Cg solves Poisson's equation in a cube by conjugate gradients, on all the selected devices, and checks the answer.
// Ctrl-C writes a checkpoint, and --restart goes on from it to the same bits, on any number of devices of one kind.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/inspect"
	"github.com/gpuyard/gpuyard/ops"
)

var (
	size       = flag.Int("size", 64, "`cells` along each side of the cube, from 1 to 1024")
	hostSum    = flag.Bool("host-sum", false, "sum dot products on the host, which cannot be captured, to compare")
	checkpoint = flag.String("checkpoint", "cg.checkpoint", "the `file` that Ctrl-C writes and --restart reads")
	restart    = flag.Bool("restart", false, "go on from the checkpoint, with the same --size")
	configFile = flag.String("config", os.Getenv(config.FileVariable), "configuration `file`")
)

// state is all that a restart needs: the solution so far, its residual, and the direction of the next step.
type state struct {
	Iteration int
	U, R, P   []float64
}

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *size < 1 || *size > 1024 {
		log.Fatal("cg: it takes only flags, and --size must be from 1 to 1024; see --help")
	}
	// The solution is a product of cubics, for which the differences between cells are exact.
	n, h := *size, 1/float64(*size+1)
	want, s := make([]float64, n*n*n), state{U: make([]float64, n*n*n), R: make([]float64, n*n*n)}
	for i := range want {
		x, y, z := float64(i%n+1)*h, float64(i/n%n+1)*h, float64(i/n/n+1)*h
		a, b, c := x-x*x*x, y-y*y*y, z-z*z*z
		want[i], s.R[i] = a*b*c, 6*h*h*(x*b*c+a*y*c+a*b*z)
	}
	if s.P = slices.Clone(s.R); *restart {
		check(gob.NewDecoder(must(os.Open(*checkpoint))).Decode(&s))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the checkpoint
	m := must(devmgr.Open(must(config.Load(*configFile))))
	_, _ = inspect.Serve(m) // for devctl top, which the solver can do without
	fmt.Println(m.Devices())
	converged := solve(ctx, m, n, &s)
	if check(m.Close()); !converged {
		file := must(os.Create(*checkpoint + ".new")) // so that a failure leaves the last checkpoint whole
		check(gob.NewEncoder(file).Encode(s), file.Sync(), file.Close())
		check(os.Rename(file.Name(), *checkpoint))
		log.Printf("cg: interrupted at iteration %d; --restart goes on from %s", s.Iteration, *checkpoint)
		os.Exit(130)
	}
	worst := 0.0
	for i, u := range s.U {
		worst = max(worst, math.Abs(u-want[i]))
	}
	if !(worst < 1e-8) {
		log.Fatalf("cg: the solution is wrong by up to %.1e", worst)
	}
	fmt.Printf("check passed: within %.1e of the known solution after %d iterations\nsolution hash: %.8x\n",
		worst, s.Iteration, sha256.Sum256(must(binary.Append(nil, binary.LittleEndian, s.U))))
}

// solve iterates until the residual is small, or ctx ends. The host looks only at every twentieth residual.
func solve(ctx context.Context, m *devmgr.Manager, n int, s *state) (converged bool) {
	g, layout := must(group.All(m, "compute")), group.Layout{Planes: n, PlaneLen: n * n, Ghosts: 1}
	array := func() *group.Array[float64] { return must(group.NewArray[float64](g, layout)) }
	scalar := func() group.Buffers[float64] { return must(group.Alloc[float64](g, 1)) }
	u, r, p, ap, rr, pap, old := array(), array(), array(), array(), scalar(), scalar(), scalar()
	defer func() { check(u.Free(), r.Free(), p.Free(), ap.Free(), rr.Free(), pap.Free(), old.Free()) }()
	build := func(name string) []*devmgr.Kernel { return must(g.BuildKernel(kernels, name)) }
	multiply, advance, turn := build("multiply"), build("advance"), build("turn")
	cells := func(i int) int32 { return int32(u.Interior(i).Len()) }
	grid := func(i int) devmgr.Grid { return devmgr.Range(u.Interior(i).Len()) }

	dot, sum := group.Dot[float64], make([]float64, 1)
	if *hostSum {
		dot = func(g *group.Group, each []devmgr.Buffer[float64], a, b *group.Array[float64]) error {
			defer m.Region("dot").End()
			for i, q := range g.Queues() {
				check(ops.Dot(q, each[i], a.Interior(i), b.Interior(i)))
			}
			total := 0.0
			for i, q := range g.Queues() {
				check(devmgr.Download(q, sum, each[i]))
				total += sum[0]
			}
			return g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Upload(q, each[i], []float64{total}) })
		}
	}
	iterate := func(g *group.Group) error {
		return errors.Join(group.Exchange(g, p), g.Each(func(i int, q *devmgr.Queue) error {
			return q.Launch(multiply[i], grid(i), cells(i), ap.Interior(i), p.Part(i), int32(n))
		}), dot(g, pap, p, ap), g.Each(func(i int, q *devmgr.Queue) error {
			return q.Launch(advance[i], grid(i), cells(i), u.Interior(i), r.Interior(i), old[i], p.Interior(i),
				ap.Interior(i), rr[i], pap[i])
		}), dot(g, rr, r, r), g.Each(func(i int, q *devmgr.Queue) error {
			return q.Launch(turn[i], grid(i), cells(i), p.Interior(i), r.Interior(i), rr[i], old[i])
		}))
	}
	check(group.Upload(g, u, s.U), group.Upload(g, r, s.R), group.Upload(g, p, s.P), dot(g, rr, r, r))
	step := iterate
	if !*hostSum {
		graph := must(g.Capture(iterate))
		defer func() { check(graph.Close()) }()
		step = func(g *group.Group) error { return g.Replay(graph) }
	}
	first, start := s.Iteration, time.Now()
	for !converged && ctx.Err() == nil {
		for end := s.Iteration + 20; s.Iteration < end; s.Iteration++ {
			m.Step("iteration")
			check(step(g))
		}
		check(devmgr.Download(g.Queues()[0], sum, rr[0]))
		converged = !(math.Sqrt(sum[0]) > 1e-9/float64(n*n)) // a NaN ends it too
	}
	m.EndStep()
	fmt.Printf("speed: %v an iteration\n", time.Since(start)/time.Duration(max(s.Iteration-first, 1)))
	check(group.Download(g, s.U, u), group.Download(g, s.R, r), group.Download(g, s.P, p))
	return converged
}

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Fatal("cg: ", err)
	}
}

func must[T any](value T, err error) T { check(err); return value }
