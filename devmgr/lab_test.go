package devmgr_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

var (
	background = context.Background()

	everyTarget = []string{testrig.Host, testrig.PoCL, testrig.CUDA, testrig.OpenCLGPU}
	cpuTargets  = everyTarget[:2]
	gpuTargets  = everyTarget[2:]
	hostTarget  = everyTarget[:1]
	poclTarget  = everyTarget[1:2]
	// Those that compile OpenCL C.
	driverTargets = everyTarget[1:]
)

// lab is an open manager, and the queues that most tests need.
type lab struct {
	*testing.T
	cfg      config.Config
	m        *devmgr.Manager
	d        *devmgr.Device // the first
	q, side  *devmgr.Queue  // two queues of the first device
	far      *devmgr.Queue  // one of the last
	warnings *bytes.Buffer
	built    *sync.Map // kernels, by device and name
}

// setting changes a configuration.
type setting func(*config.Config)

// poolMax is the limit of each device, however the card is split.
func poolMax(bytes int64) setting {
	return func(c *config.Config) { c.Pool.Max = config.Bytes(bytes * int64(c.Split)) }
}

func pinnedMax(bytes int64) setting {
	return func(c *config.Config) { c.Pinned.Max = config.Bytes(bytes) }
}

func routed(route string) setting { return func(c *config.Config) { c.Copy.Route = route } }

func withSites(c *config.Config) { c.Pool.Sites = true }
func withDebug(c *config.Config) { c.Debug = true }
func withSlabs(c *config.Config) { c.Pool.Growth = config.GrowthSlabs }

func newLab(t *testing.T, cfg config.Config, settings ...setting) *lab {
	t.Helper()
	for _, change := range settings {
		change(&cfg)
	}
	return newLabWith(t, cfg, nil)
}

// newLabWith is newLab with faults, which may be nil.
func newLabWith(t *testing.T, cfg config.Config, faults func(devmgr.DriverCall) error) *lab {
	t.Helper()
	l := &lab{T: t, cfg: cfg, warnings: &bytes.Buffer{}, built: &sync.Map{}}
	l.m = testrig.Open(t, cfg, devmgr.WithLogger(slog.New(slog.NewTextHandler(l.warnings, nil))),
		devmgr.WithFaults(faults))
	devices := l.m.Devices()
	l.d = devices[0]
	l.q, l.side, l.far = l.queue(l.d, "compute"), l.queue(l.d, "copy"), l.queue(devices[len(devices)-1], "compute")
	return l
}

func eachLab(t *testing.T, f func(*lab), settings ...setting) {
	t.Helper()
	labsOn(t, everyTarget, f, settings...)
}

func labsOn(t *testing.T, targets []string, f func(*lab), settings ...setting) {
	t.Helper()
	testrig.On(t, targets, func(t *testing.T, cfg config.Config) { f(newLab(t, cfg, settings...)) })
}

// run is a subtest on the same manager.
func (l *lab) run(name string, f func(*lab)) {
	l.Run(name, func(t *testing.T) {
		inner := *l
		inner.T = t
		f(&inner)
	})
}

func (l *lab) ok(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		l.Helper()
		l.Fatal(err)
	}
}

func (l *lab) queue(d *devmgr.Device, name string) *devmgr.Queue {
	l.Helper()
	q, err := d.Queue(name)
	l.ok(err)
	return q
}

func (l *lab) newQueue(name string) *devmgr.Queue {
	l.Helper()
	q, err := l.d.NewQueue(devmgr.QueueOptions{Name: name})
	l.ok(err)
	return q
}

func (l *lab) record(q *devmgr.Queue) devmgr.Event {
	l.Helper()
	e, err := q.Record()
	l.ok(err)
	return e
}

func (l *lab) done(e devmgr.Event) bool {
	l.Helper()
	done, err := e.Done()
	l.ok(err)
	return done
}

func (l *lab) sync(queues ...*devmgr.Queue) {
	l.Helper()
	for _, q := range queues {
		l.ok(q.Sync(background))
	}
}

func (l *lab) kernel(q *devmgr.Queue, name string) *devmgr.Kernel {
	l.Helper()
	key := fmt.Sprint(q.Device().Info().Index, name)
	if k, known := l.built.Load(key); known {
		return k.(*devmgr.Kernel)
	}
	src := kernels
	if q.Device().Info().Name == doubleName && name != "mirror" {
		src.CUDA = backendtest.Source(config.BackendCUDA).Text // the only kernels that the double runs
	}
	k := l.kernelFrom(q.Device(), src, name)
	l.built.Store(key, k)
	return k
}

func (l *lab) kernelFrom(d *devmgr.Device, src devmgr.Source, name string) *devmgr.Kernel {
	l.Helper()
	k, err := d.BuildKernel(src, name)
	l.ok(err)
	return k
}

// launchAdd sets out to in plus value. Its group is fixed, because PoCL compiles anew for each size.
func launchAdd(q *devmgr.Queue, add *devmgr.Kernel, out, in devmgr.Buffer[uint32], value uint32) error {
	return q.Launch(add, devmgr.Range(out.Len()).Group(64), out, in, value, uint32(out.Len()))
}

func (l *lab) add(q *devmgr.Queue, out, in devmgr.Buffer[uint32], value uint32) {
	l.Helper()
	l.ok(launchAdd(q, l.kernel(q, "add"), out, in, value))
}

// busy keeps a queue at work for roughly so many milliseconds, so that a missing wait shows as wrong data.
func (l *lab) busy(q *devmgr.Queue, milliseconds uint32) {
	l.Helper()
	rounds := milliseconds * 500_000
	if q.Device().Info().GPU && q.Device().Info().Name != doubleName {
		rounds /= 4
	}
	l.kernel(q, "add") // loading a kernel later might wait for this one
	l.ok(q.Launch(l.kernel(q, "churn"), devmgr.Range(1), allocate[uint32](l, q, 1), rounds))
}

// block stops a queue until release is called, by having it wait for a Go kernel that waits for a channel. On a GPU,
// first make each kind of call that will follow: its driver may wait for the whole device the first time.
func (l *lab) block(q *devmgr.Queue) (release func()) {
	l.Helper()
	gate := make(chan struct{})
	other := newLab(l.T, testrig.Config(l, testrig.Host))
	release = sync.OnceFunc(func() { close(gate) })
	l.Cleanup(release)
	l.ok(other.q.Launch(other.goKernel(func(devmgr.Part) { <-gate }), devmgr.Range(1)), q.Wait(other.record(other.q)))
	return release
}

func (l *lab) goKernel(f func(devmgr.Part)) *devmgr.Kernel {
	l.Helper()
	return l.kernelFrom(l.d, devmgr.Source{Go: map[string]devmgr.GoKernel{"custom": devmgr.GoFunc(f)}}, "custom")
}

func (l *lab) together(n int, f func(worker int) error) {
	l.Helper()
	l.ok(together(n, f))
}

// together runs f on n goroutines.
func together(n int, f func(worker int) error) error {
	errs := make([]error, n)
	var group sync.WaitGroup
	for worker := range n {
		group.Go(func() { errs[worker] = f(worker) })
	}
	group.Wait()
	return errors.Join(errs...)
}

// allocate is Alloc for a buffer that is freed when the test ends, unless the test does so first.
func allocate[T any](l *lab, q *devmgr.Queue, n int) devmgr.Buffer[T] {
	l.Helper()
	return allocateWith(l, devmgr.Alloc[T], q, n)
}

func allocatePinned[T any](l *lab, q *devmgr.Queue, n int) devmgr.Buffer[T] {
	l.Helper()
	return allocateWith(l, devmgr.AllocPinned[T], q, n)
}

type allocator[T any] func(*devmgr.Queue, int) (devmgr.Buffer[T], error)

func allocateWith[T any](l *lab, alloc allocator[T], q *devmgr.Queue, n int) devmgr.Buffer[T] {
	l.Helper()
	b, err := alloc(q, n)
	l.ok(err)
	l.Cleanup(func() {
		if err := b.Free(); !errors.Is(err, devmgr.ErrFreed) && !errors.Is(err, devmgr.ErrClosed) {
			assert.NoError(l, err)
		}
	})
	return b
}

// eachMemory runs f on device memory and on pinned memory.
func eachMemory[T any](l *lab, f func(*lab, allocator[T])) {
	l.run("device", func(l *lab) { f(l, devmgr.Alloc[T]) })
	l.run("pinned", func(l *lab) { f(l, devmgr.AllocPinned[T]) })
}

// holding is a device buffer into which q uploads values.
func holding[T any](l *lab, q *devmgr.Queue, values []T) devmgr.Buffer[T] {
	l.Helper()
	b := allocate[T](l, q, len(values))
	l.ok(devmgr.Upload(q, b, values))
	return b
}

func contents[T any](l *lab, q *devmgr.Queue, b devmgr.Buffer[T]) []T {
	l.Helper()
	got := make([]T, b.Len())
	l.ok(devmgr.Download(q, got, b))
	return got
}

func hostSlice[T any](l *lab, b devmgr.Buffer[T]) []T {
	l.Helper()
	elements, err := b.Host(background)
	l.ok(err)
	return elements
}

func asBytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// same is require.Equal for long slices: it is quick, and prints only the first difference.
func same[T comparable](t require.TestingT, want, got []T) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.Equal(t, len(want), len(got), "lengths")
	if bytes.Equal(asBytes(want), asBytes(got)) {
		return
	}
	for i := range want {
		if want[i] != got[i] {
			require.Equal(t, want[i], got[i], "element %d of %d", i, len(want))
		}
	}
}

var randomWords = sync.OnceValue(func() []uint64 {
	words := make([]uint64, 10*mib/8)
	for i := range words {
		words[i] = rand.Uint64()
	}
	return words
})

// noise is n random integers, which differ from call to call.
func noise[T uint8 | uint16 | uint32](n int) []T {
	values := make([]T, n)
	pool := asBytes(randomWords())
	copy(asBytes(values), pool[rand.IntN(len(pool)-len(asBytes(values))):])
	return values
}

func plus(values []uint32, n uint32) []uint32 {
	sums := make([]uint32, len(values))
	for i, v := range values {
		sums[i] = v + n
	}
	return sums
}

// refusal checks that err is a *devmgr.Error of a class, whose text matches every pattern.
func refusal(t testing.TB, err, class error, patterns ...string) {
	t.Helper()
	if assert.ErrorIs(t, err, class) {
		assert.ErrorAs(t, err, new(*devmgr.Error))
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, err.Error())
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// nextLine is a pattern for the place of the statement after the call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf(`%s:%d\b`, filepath.Base(file), line+1)
}
