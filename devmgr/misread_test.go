package devmgr_test

import (
	"testing"

	"github.com/gpuyard/gpuyard/devmgr"
)

type particle struct {
	Charge float32
	_      [3]float32
	X      [4]float32
}

type settings struct {
	N    int32
	Dt   float32
	Mass float64
}

func TestAnArgumentThatWouldBeMisreadIsRefused(t *testing.T) {
	type paddedAtTheEnd struct {
		Charge float32
		X      [4]float32
		_      [3]float32
	}
	type swapped struct {
		Dt   float32
		N    int32
		Mass float64
	}
	check := func(l *lab, src devmgr.Source) {
		k, memory := l.kernelFrom(l.d, src, "k"), allocate[byte](l, l.q, 96)
		launch := func(args ...any) error { return l.q.Launch(k, devmgr.Range(1), args...) }
		l.ok(launch(memory, memory, settings{}),
			launch(devmgr.Cast[particle](memory), devmgr.Cast[float32](memory), [16]byte{}),
			launch(memory, devmgr.Cast[complex64](memory), settings{}),
			launch(memory, devmgr.Cast[[8]float32](memory), settings{}))
		for want, args := range map[string][]any{
			`argument 1 .*(?i:x) at byte 16, and Go has X at byte 4; use a Buffer\[(devmgr_test.particle|` +
				`struct\{ Charge float32; _ \[12\]byte; X \[4\]float32 \})\]`: {
				devmgr.Cast[paddedAtTheEnd](memory), memory, settings{},
			},
			`argument 1 .* 32 bytes and these are 16`:         {devmgr.Cast[settings](memory), memory, settings{}},
			`argument 2 .* 16 bytes and these are 12`:         {memory, devmgr.Cast[[3]float32](memory), settings{}},
			`argument 2 .*Go has float64 at byte 0`:           {memory, devmgr.Cast[[2]float64](memory), settings{}},
			`argument 3 .*at byte 4, and Go has Dt at byte 0`: {memory, memory, swapped{}},
		} {
			refusal(l, launch(args...), devmgr.ErrInvalid, want)
		}
	}
	const types = `typedef struct { float charge; float4 x; } P; typedef struct { int n; float dt; double mass; } S;`
	eachLab(t, func(l *lab) {
		check(l, devmgr.Source{
			OpenCL: types + "kernel void k(global P *p, global float4 *v, S s) {}",
			Go: map[string]devmgr.GoKernel{
				"k": devmgr.GoFunc(func(devmgr.Part, []particle, [][4]float32, settings) {}),
			},
		})
	})
	t.Run("native", func(t *testing.T) {
		withNVRTC(t, func(l *lab, _ bool) {
			check(l, devmgr.Source{CUDA: types + `extern "C" __global__ void k(P *p, float4 *v, S s) {}`})
		})
	})
}
