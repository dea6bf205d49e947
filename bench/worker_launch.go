package main

import (
	"errors"
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/timeline"
)

// As in peers/data_requests.h.
const (
	axpyGroup = 64
	heatDepth = 16
	heatRate  = float32(0.125)
)

const recordingFile = "timeline.json"

type floatBuffer = devmgr.Buffer[float32]

// smallKernels take the same five arguments.
var smallKernels = [...]string{"axpy", "blend", "damp"}

// smallWork is the small kernels and their buffers.
type smallWork struct {
	kernels [len(smallKernels)]*devmgr.Kernel
	grids   [len(smallKernels)]devmgr.Grid
	buffers [3]floatBuffer
}

func (w *worker) newSmallWork(scope *devmgr.Scope) (_ *smallWork, err error) {
	s := &smallWork{grids: [...]devmgr.Grid{
		devmgr.Range(axpyGroup).Group(axpyGroup), devmgr.Range(16, 4).Group(8, 4), devmgr.Range(4, 4, 4),
	}}
	for i := 0; i < len(s.kernels) && err == nil; i++ {
		s.kernels[i], err = w.kernel(smallKernels[i])
	}
	for i := 0; i < len(s.buffers) && err == nil; i++ {
		if s.buffers[i], err = devmgr.AllocIn[float32](scope, w.queue, axpyGroup); err == nil {
			err = errors.Join(devmgr.Fill(w.queue, s.buffers[i], 1), w.sync())
		}
	}
	return s, err
}

// launch makes launch i of a series. Each differs from the one before in its kernel, its grid and its arguments, so
// that nothing is gained by remembering the last.
func (s *smallWork) launch(q *devmgr.Queue, i int, value float32) error {
	k, b := i%len(s.kernels), &s.buffers
	return q.Launch(s.kernels[k], s.grids[k], b[k], b[(k+1)%3], b[(k+2)%3], value, uint32(axpyGroup))
}

// smallLaunches gives a function that makes count launches.
func (w *worker) smallLaunches(scope *devmgr.Scope, count int) (func(*devmgr.Queue) error, error) {
	small, err := w.newSmallWork(scope)
	return func(q *devmgr.Queue) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = small.launch(q, i, float32(i))
		}
		return err
	}, err
}

// burst LAUNCHES COUNT launches small kernels and waits for them, COUNT times. It gives the time of one launch.
func (w *worker) burst(a arguments) (reply, error) {
	var scope devmgr.Scope
	launch, err := w.smallLaunches(&scope, a.number(0))
	if err != nil {
		return nil, err
	}
	r, err := w.repeat(a.number(1), a.number(0), func() error { return errors.Join(launch(w.queue), w.sync()) })
	return r, errors.Join(err, scope.Free())
}

// replay LAUNCHES COUNT is burst with the launches captured beforehand.
func (w *worker) replay(a arguments) (reply, error) {
	var scope devmgr.Scope
	launch, err := w.smallLaunches(&scope, a.number(0))
	if err != nil {
		return nil, err
	}
	graph, err := w.queue.Capture(launch)
	if err != nil {
		return nil, err
	}
	once := func() error { return errors.Join(w.queue.Replay(graph), w.sync()) }
	cold := once()
	r, err := w.repeat(a.number(1), a.number(0), once)
	return r, errors.Join(cold, err, graph.Close(), scope.Free())
}

// cube SIZE makes the field of heat.
func (w *worker) cube(a arguments) (_ reply, err error) {
	n := a.number(0)
	if w.field, err = devmgr.Alloc[float32](w.queue, n*n*n); err != nil {
		return nil, err
	}
	plane := make([]float32, n*n)
	for i := range plane {
		plane[i] = float32(i % 251)
	}
	for z := 0; z < n && err == nil; z++ {
		err = devmgr.Upload(w.queue, w.field.Slice(z*n*n, (z+1)*n*n), plane)
	}
	return nil, errors.Join(err, w.sync())
}

// heat SIZE STEPS does the steps of examples/heat on one device, and also gives the value of the last cell.
func (w *worker) heat(a arguments) (reply, error) {
	n, steps := a.number(0), a.number(1)
	diffuse, err := w.kernel("diffuse")
	if err != nil {
		return nil, err
	}
	grid, side := devmgr.Range(n, n, (n+heatDepth-1)/heatDepth).Group(64, 4, 1), int32(n)
	r, err := w.timed(steps, func() error {
		var none floatBuffer
		for range steps {
			w.manager.Step("heat")
			next, err := devmgr.Alloc[float32](w.queue, w.field.Len())
			if err == nil {
				err = w.queue.Launch(diffuse, grid, next, w.field, none, none, side, side, int32(0), side, heatRate)
			}
			if err = errors.Join(err, w.field.Free()); err != nil {
				return err
			}
			w.field = next
		}
		return w.sync()
	})
	if err != nil {
		return nil, err
	}
	var last [1]float32
	err = devmgr.Download(w.queue, last[:], w.field.Slice(n*n*n-1, n*n*n))
	r["cell"] = float64(last[0])
	return r, err
}

// spin NANOSECONDS runs a kernel of that length. It gives the share of a core that waiting took, and the length as far
// as it is known: by the host's clock, if the device has none.
func (w *worker) spin(a arguments) (reply, error) {
	length := a.number(0)
	spin, buildErr := w.kernel("spin")
	out, allocErr := devmgr.Alloc[uint64](w.queue, 1)
	before, clockErr := processorTime()
	if err := errors.Join(buildErr, allocErr, clockErr); err != nil {
		return nil, err
	}
	started := time.Now()
	err := errors.Join(w.queue.Launch(spin, devmgr.Range(1).Group(1), out, uint64(length)), w.sync())
	elapsed := time.Since(started)
	after, clockErr := processorTime()
	r := reply{"core": float64(after-before) / float64(elapsed), "length": float64(elapsed)}
	if w.hasGlobalTimer() {
		r["length"] = float64(length)
	}
	return r, errors.Join(err, clockErr, out.Free())
}

func (w *worker) record(arguments) (reply, error) { return nil, w.manager.StartTimeline(recordingFile) }

func (w *worker) stopRecording(arguments) (reply, error) {
	summary, err := w.manager.StopTimeline()
	if err == nil && summary.Spans == 0 {
		err = errors.New("the recording is empty")
	}
	return reply{"dropped": float64(summary.Dropped)}, err
}

// last-span gives the length of the last kernel in the recording that has ended.
func (w *worker) lastSpan(arguments) (reply, error) {
	recording, err := timeline.ReadFile(recordingFile)
	if err != nil {
		return nil, err
	}
	var last timeline.Span
	for _, span := range recording.Spans {
		if span.Kind == timeline.KindKernel && span.Start >= last.Start {
			last = span
		}
	}
	return reply{"span": float64(last.End - last.Start)}, nil
}
