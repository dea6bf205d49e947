//go:build cgo && linux

package opencl

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

const countSource = `
kernel void count(volatile global uint *total, uint steps) {
	if (get_global_id(0) == 0)
		for (uint i = 0; i < steps; i++) ++*total;
}`

// Where PoCL was built with assertions, the failure is an abort.
func TestPoCLSurvivesAWiderLaunchOfAKernelThatIsRunning(t *testing.T) {
	slow.Test(t)
	ordinal := poclOrdinal(t)
	if !inOwnProcess(t, "POCL_MAX_PTHREAD_COUNT=8", "POCL_CPU_MAX_CU_COUNT=8") {
		return
	}
	r := open(t, ordinal)
	count := r.kernelOf(backend.Source{Name: "count.cl", Text: countSource}, "count")
	// Two queues would do for PoCL 5, but 3.1 counts each launch in twice.
	const queues, rounds, steps = 6, 4, 1 << 25
	var lanes [queues]backend.Queue
	var totals [queues]backend.Ref // PoCL orders launches that share a buffer
	for i := range lanes {
		q, err := r.NewQueue(0)
		r.ok(err)
		lanes[i], totals[i] = q, windowOf(r.zeroes(4), 0, 4)
		r.later(q.Close)
		r.later(q.Finish)
	}
	r.ok(r.queue.Finish())

	for round := range rounds {
		for i, q := range lanes {
			r.ok(q.Launch(&backend.Launch{
				Kernel: count, Dims: 1, Groups: [3]int{round*queues + i + 1, 1, 1}, Group: [3]int{1, 1, 1},
				Args: []backend.Arg{
					{Kind: backend.ArgBuffer, Ref: totals[i], Size: 4}, {Kind: backend.ArgValue, Size: 4},
				},
				Values: binary.NativeEndian.AppendUint32(nil, steps),
			}))
			time.Sleep(time.Millisecond) // lets the narrower one start first
		}
		for _, q := range lanes {
			r.ok(q.Finish())
		}
	}
	for _, total := range totals {
		assert.EqualValues(t, rounds*steps, binary.NativeEndian.Uint32(r.read(total, 4)))
	}
}

func TestOnlyPoCLsCPUDevicesBeforeVersion6TakeTurns(t *testing.T) {
	for text, want := range map[string]bool{
		"OpenCL 1.2 pocl 1.4, None+Asserts, LLVM 9.0.1":   true,
		"OpenCL 3.0 PoCL 3.1+debian  Linux, None+Asserts": true,
		"OpenCL 3.0 PoCL 5.0+debian  Linux, None+Asserts": true,
		"OpenCL 3.0 PoCL 6.0  Linux, Release":             false,
		"OpenCL 3.0 PoCL 10.1  Linux, Release":            false,
	} {
		assert.Equal(t, want, quirksOf(platform{name: poclPlatform, version: text}, true).takesTurns, text)
		assert.False(t, quirksOf(platform{name: poclPlatform, version: text}, false).takesTurns)
		assert.False(t, quirksOf(platform{name: "other", version: text}, true).takesTurns)
	}
}

func TestALaunchBehindAGateKeepsNoOtherWidthWaiting(t *testing.T) {
	r := open(t, poclOrdinal(t))
	add, narrow, wide := r.kernel("add"), r.zeroes(4), r.zeroes(4096)
	held, err := r.NewQueue(0)
	r.ok(err)
	r.later(held.Close)
	r.ok(r.queue.Finish())
	r.ok(held.Gate())
	r.ok(held.Launch(backendtest.Add(add, narrow, narrow, 1)))
	r.ok(r.queue.Launch(backendtest.Add(add, wide, wide, 2)))
	assert.EqualValues(t, 2, r.words(wide)[1023])
	r.ok(held.OpenGate())
	r.ok(held.Finish())
	assert.Equal(t, []uint32{1}, r.words(narrow))
}

func TestPoCLSurvivesGivingTheBinaryOfAKernelThatIsRunning(t *testing.T) {
	slow.Test(t)
	ordinal := poclOrdinal(t)
	if !inOwnProcess(t) {
		return
	}
	r := open(t, ordinal)
	p, err := r.Build(backend.Source{Text: "__attribute__((reqd_work_group_size(1, 1, 1)))" + countSource})
	r.ok(err)
	r.afterWork(p.Close)
	count, err := p.Kernel("count")
	r.ok(err)
	total := r.zeroes(4)
	l := line(count, 1, 1, view(total, 0, 1), backend.Arg{Kind: backend.ArgValue, Size: 4})
	const launches, steps = 20, 1 << 24
	l.Values = binary.NativeEndian.AppendUint32(nil, 0)
	r.ok(r.queue.Launch(l))
	r.ok(r.queue.Finish())
	l.Values = binary.NativeEndian.AppendUint32(nil, steps)
	for range launches {
		r.ok(r.queue.Launch(l))
	}
	_, err = p.Binary()
	r.ok(err)
	assert.Equal(t, []uint32{launches * steps}, r.words(total))
}
