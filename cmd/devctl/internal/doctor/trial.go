package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/compile"
)

const (
	maxElements = 1 << 16
	addend      = 7
	turns       = 100_000 // more than the 65,535 at which Mesa's llvmpipe stops a loop
)

var addSource = devmgr.Source{
	Name:    "doctor",
	Defines: map[string]string{compile.OwnKernels: ""},
	OpenCL: `kernel void add(global uint *out, global const uint *in, uint value, uint n) {
    uint i = get_global_id(0);
    if (i < n) out[i] = in[i] + value;
}

kernel void count(global uint *out, uint turns) {
    uint x = *out, made = 0;
    for (; made < turns && (x = x * 1664525u + 1013904223u) != *out; made++) {}
    *out = made;
}`,
	CUDA: `extern "C" __global__ void add(unsigned *out, const unsigned *in, unsigned value, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] + value;
}`,
	Go: map[string]devmgr.GoKernel{
		"add": devmgr.GoFunc(func(p devmgr.Part, out []uint32, in devmgr.Const[uint32], value, n uint32) {
			for i := p.Lo[0]; i < min(p.Hi[0], int(n)); i++ {
				out[i] = in[i] + value
			}
		}),
	},
}

// trial does on one device what every job does, and checks the numbers that come back.
type trial struct {
	device          *devmgr.Device
	language        backend.Language
	queue           *devmgr.Queue
	buffers         devmgr.Scope
	in, out, pinned devmgr.Buffer[uint32]
	sent            []uint32
	kernel          *devmgr.Kernel
}

// run stops at the first step that fails, and names it.
func (t *trial) run(ctx context.Context, progress func(step string)) (string, error) {
	for _, step := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"allocate", t.allocate}, {"copy", t.copy}, {"compile", t.compile}, {"launch", t.launch}, {"loop", t.loop},
	} {
		progress(step.name)
		if err := step.do(ctx); err != nil {
			return step.name, err
		}
	}
	return "", nil
}

func (t *trial) allocate(context.Context) (err error) {
	if t.queue, err = t.device.NewQueue(devmgr.QueueOptions{Name: "doctor"}); err != nil {
		return err
	}
	// A small limit is no fault, so the buffers shrink to suit it.
	stats := t.device.Stats()
	n := int(max(1, min(maxElements, stats.Device.Limit/32, stats.Pinned.Limit/32)))
	var errs [3]error
	t.in, errs[0] = devmgr.AllocIn[uint32](&t.buffers, t.queue, n)
	t.out, errs[1] = devmgr.AllocIn[uint32](&t.buffers, t.queue, n)
	t.pinned, errs[2] = devmgr.AllocPinnedIn[uint32](&t.buffers, t.queue, n)
	return errors.Join(errs[:]...)
}

func (t *trial) copy(ctx context.Context) error {
	t.sent = make([]uint32, t.in.Len())
	for i := range t.sent {
		t.sent[i] = rand.Uint32() // so that what an earlier run left cannot pass
	}
	if err := errors.Join(devmgr.Upload(t.queue, t.in, t.sent), devmgr.Copy(t.queue, t.out, t.in)); err != nil {
		return err
	}
	return t.expect(ctx, 0)
}

func (t *trial) compile(context.Context) (err error) {
	t.kernel, err = t.device.BuildKernel(addSource, "add")
	return err
}

func (t *trial) launch(ctx context.Context) error {
	n := t.in.Len()
	if err := t.queue.Launch(t.kernel, devmgr.Range(n), t.out, t.in, uint32(addend), uint32(n)); err != nil {
		return err
	}
	return t.expect(ctx, addend)
}

// loop finds a driver that stops loops early, by counting the turns of one that no compiler can see through. The
// generator in it repeats only after 2^32.
func (t *trial) loop(context.Context) error {
	if t.language != backend.LanguageOpenCL { // only OpenCL has drivers that are known to do so
		return nil
	}
	made, out := []uint32{0}, t.out.Slice(0, 1)
	count, err := t.device.BuildKernel(addSource, "count")
	if err == nil {
		err = errors.Join(t.queue.Launch(count, devmgr.Range(1), out, uint32(turns)),
			devmgr.Download(t.queue, made, out))
	}
	if err == nil && made[0] != turns {
		err = fmt.Errorf("%w: one of %d turns made %d (llvmpipe stops at 65,535)", errLoopCut, turns, made[0])
	}
	return err
}

var errLoopCut = errors.New("the driver stops a kernel's loops early, with no error")

// time reads the device's clock, as timers and timelines do.
func (t *trial) time(ctx context.Context) error {
	timer, err := t.queue.NewTimer()
	if err == nil {
		err = cmp.Or(timer.Start(), timer.Stop())
	}
	if err == nil {
		_, err = timer.Elapsed(ctx)
	}
	return err
}

// expect reads out back through pinned memory.
func (t *trial) expect(ctx context.Context, added uint32) error {
	if err := devmgr.Copy(t.queue, t.pinned, t.out); err != nil {
		return err
	}
	got, err := t.pinned.Host(ctx)
	for i := range got {
		if want := t.sent[i] + added; got[i] != want {
			return fmt.Errorf("element %d came back as %d, not %d: the driver or the device is faulty", i, got[i], want)
		}
	}
	return err
}
