package devmgr_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
)

func TestEveryKindOfArgumentReachesTheKernel(t *testing.T) {
	eachLab(t, func(l *lab) {
		// The values lie beside Go pointers, which cgo must never be shown.
		model := &struct {
			history []float32
			line    straightLine
			bias    float32
		}{[]float32{1}, straightLine{scale: 2, shift: 1}, 100}
		values, mirror := holding(l, l.q, []float32{0, 1, 2, 3, 4, 5, 6, 7}), l.kernel(l.q, "mirror")
		weights := holding(l, l.q, []float32{1, 1, 1, 1, 0, 0, 0, 2})
		grid := devmgr.Range(8).Group(4)
		l.busy(l.q, 5)
		l.ok(l.q.Launch(mirror, grid, values, devmgr.Buffer[float32]{}, model.line, model.bias, devmgr.LocalMemory(16)))
		model.line, model.bias = straightLine{scale: 1}, 0
		assert.Equal(l, []float32{107, 105, 103, 101, 115, 113, 111, 109}, contents(l, l.q, values))
		l.ok(l.q.Launch(mirror, grid, values, weights, model.line, model.bias, devmgr.LocalMemory(16)))
		assert.Equal(l, []float32{101, 103, 105, 107, 0, 0, 0, 230}, contents(l, l.q, values))
	})
}

func TestARangeIsRoundedUpToWholeGroupsAndEachItemRunsOnce(t *testing.T) {
	eachLab(t, func(l *lab) {
		for grid, size := range map[devmgr.Grid][3]int{
			devmgr.Range(10).Group(4):            {12, 1, 1},
			devmgr.Range(5, 3).Group(4):          {8, 3, 1},
			devmgr.Range(5, 3, 3).Group(4, 2, 2): {8, 4, 4},
			devmgr.Range(128, 8):                 {128, 8, 1},
		} {
			want := make([]uint32, size[0]*size[1]*size[2])
			out := holding(l, l.q, slices.Concat(want, want))
			l.ok(l.q.Launch(l.kernel(l.q, "locate"), grid, out))
			for i := range want {
				want[i] = uint32(1 + i%size[0] + i/size[0]%size[1]<<10 + i/size[0]/size[1]<<20)
			}
			same(l, append(want, make([]uint32, len(want))...), contents(l, l.q, out))
		}
		values := noise[uint32](100_003)
		b := holding(l, l.q, values)
		l.ok(l.q.Launch(l.kernel(l.q, "add"), devmgr.Range(b.Len()), b, b, uint32(1), uint32(b.Len())))
		same(l, plus(values, 1), contents(l, l.q, b))
	})
}

func TestAMalformedGridIsRefused(t *testing.T) {
	eachLab(t, func(l *lab) {
		out := allocate[uint32](l, l.q, 1)
		for grid, want := range map[devmgr.Grid]string{
			{}:                                       "Range takes 1 to 3",
			devmgr.Range(1, 1, 1, 1):                 "Range takes 1 to 3",
			devmgr.Range(4, -1):                      "none negative",
			devmgr.Range(0, -1):                      "none negative",
			devmgr.Range(4).Group():                  "Group of this range takes",
			devmgr.Range(4).Group(2, 2):              "Group of this range takes 1 to 1",
			devmgr.Range(4).Group(0):                 "all positive",
			devmgr.Range(4, 4).Group(512, 512):       `at most \d+ items`,
			devmgr.Range(4, 4).Group(1<<32, 1<<32):   `at most \d+ items`,
			devmgr.Range(math.MaxInt):                "dimension 0",
			devmgr.Range(1, math.MaxInt).Group(1, 1): "dimension 1",
		} {
			refusal(l, l.q.Launch(l.kernel(l.q, "locate"), grid, out), devmgr.ErrInvalid, "kernel locate: ", want)
		}
		l.sync(l.q)
	})
}

func TestAWrongArgumentIsNamedWithItsRemedy(t *testing.T) {
	eachLab(t, func(l *lab) {
		values := []float32{1, 2, 3, 4}
		b, mirror := holding(l, l.q, values), l.kernel(l.q, "mirror")
		right := []any{b, b, straightLine{}, float32(0), devmgr.LocalMemory(16)}
		launch := func(args ...any) error { return l.q.Launch(mirror, devmgr.Range(4).Group(4), args...) }
		for _, wrong := range []struct {
			at   int
			arg  any
			want string
		}{
			{3, 0.5, `argument 4 \(float.*Go float64 is 8; convert it with float32\(x\)`},
			{3, 1, `Go int is 8; convert it with float32\(x\)`},
			{3, int32(1), `int32 would be misread`},
			{3, b, "takes a value, not a Buffer"},
			{3, "text", "holds pointers"},
			{2, struct{ p *float32 }{&values[0]}, "argument 3 .*holds pointers"},
			{2, [3]float32{}, "takes 8 bytes"},
			{1, nil, "the zero Buffer reaches a kernel as NULL"},
			{1, values, "holds pointers.*passed as one Buffer"},
			{1, &b, "holds pointers"},
			{1, uintptr(0), "takes a Buffer, not a value"},
			{0, devmgr.Cast[int32](b), `use a Buffer\[float32\]`},
			{0, devmgr.Cast[float64](b), `Buffer\[float64\] would be misread`},
			{0, allocate[float32](l, l.far, 4), "the buffer is on device 1"},
			{4, int32(16), "argument 5 .*not a value"},
			{4, devmgr.LocalMemory(-1), `LocalMemory\(-1\)`},
			{4, devmgr.LocalMemory(gib), "must be 0 to"},
		} {
			args := slices.Clone(right)
			args[wrong.at] = wrong.arg
			refusal(l, launch(args...), devmgr.ErrInvalid, "^devmgr: Launch on device 0 .*kernel mirror: ", wrong.want)
		}
		refusal(l, launch(right[:4]...), devmgr.ErrInvalid, "takes 5 arguments and was given 4")
		refusal(l, launch(append(right, b)...), devmgr.ErrInvalid, "takes 5 arguments and was given 6")
		refusal(l, l.far.Launch(mirror, devmgr.Range(4), right...), devmgr.ErrInvalid, "built for device 0")

		err := l.q.Launch(l.kernel(l.q, "churn"), devmgr.Range(0), devmgr.Cast[uint32](b), 10)
		refusal(l, err, devmgr.ErrInvalid, `argument 2 .*convert it with u?int32\(x\)`)
		if l.d.Info().Backend != "host" {
			assert.ErrorContains(l, err, "(uint rounds)")
		}
		same(l, values, contents(l, l.q, b))
	})
}

func TestKernelsAddressPinnedMemoryOrSayThatTheyCannot(t *testing.T) {
	eachLab(t, func(l *lab) {
		pinned := allocatePinned[uint32](l, l.q, 1)
		hostSlice(l, pinned)[0] = 1
		err := launchAdd(l.q, l.kernel(l.q, "add"), pinned, pinned, 2)
		if l.d.Info().Backend == "opencl" {
			refusal(l, err, devmgr.ErrInvalid, "copy it to device memory")
			return
		}
		l.ok(err)
		assert.Equal(l, []uint32{3}, hostSlice(l, pinned))
	})
}

func TestGoroutinesMayShareAKernel(t *testing.T) {
	const workers, launches = 32, 500
	eachLab(t, func(l *lab) {
		add, queues := l.kernel(l.q, "add"), []*devmgr.Queue{l.q, l.side, l.newQueue("third"), l.newQueue("fourth")}
		var buffers []devmgr.Buffer[uint32]
		for worker := range workers {
			buffers = append(buffers, holding(l, queues[worker%len(queues)], make([]uint32, 8)))
		}
		l.together(workers, func(worker int) (err error) {
			for i := 0; i < launches && err == nil; i++ {
				err = launchAdd(queues[worker%len(queues)], add, buffers[worker], buffers[worker], uint32(worker))
			}
			return err
		})
		for worker, b := range buffers {
			same(l, slices.Repeat([]uint32{uint32(worker * launches)}, 8), contents(l, queues[worker%len(queues)], b))
		}
	})
}
