//go:build cgo && linux

package opencl_test

// A queue that a gate holds back has sent nothing to a GPU, so it is in nobody's way there. These tests need work that
// has been sent, and so hold their queues back with a long kernel.

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
)

// busyGPU is a GPU with a queue for a long kernel.
type busyGPU struct {
	*testing.T
	queue *devmgr.Queue
	spin  *devmgr.Kernel
	words devmgr.Buffer[uint32]
}

func openGPU(t *testing.T) *busyGPU {
	_, q := openModel(t)
	if !q.Device().Info().GPU {
		t.Skip("only a GPU's queues share hardware; name one in GPUYARD_TEST_OPENCL")
	}
	spin, err := q.Device().BuildKernel(devmgr.Source{OpenCL: `
		kernel void spin(global uint *out, constant uint *seed, uint rounds) {
			uint x = *seed;
			for (uint i = 0; i < rounds; i++) x = x * x + i;
			*out = x;
		}`}, "spin")
	require.NoError(t, err)
	g := &busyGPU{T: t, queue: q, spin: spin}
	g.words = allocOn[uint32](g, 1024)
	return g
}

func allocOn[T any](g *busyGPU, n int) devmgr.Buffer[T] {
	b, err := devmgr.Alloc[T](g.queue, n)
	require.NoError(g, err)
	require.NoError(g, g.queue.Sync(g.Context()))
	return b
}

func (g *busyGPU) newQueue() *devmgr.Queue {
	q, err := g.queue.Device().NewQueue(devmgr.QueueOptions{})
	require.NoError(g, err)
	return q
}

// start launches a kernel of about a second, and gives a check that it is still running.
func (g *busyGPU) start() (stillRuns func(after string)) {
	const rounds = 400_000_000
	require.NoError(g, g.queue.Launch(g.spin, devmgr.Range(1), g.words.Slice(0, 1), g.words.Slice(1, 2), uint32(rounds)))
	end, err := g.queue.Record()
	require.NoError(g, err)
	start := time.Now()
	return func(after string) {
		done, err := end.Done()
		require.NoError(g, err)
		assert.False(g, done, "%s waited for the kernel", after)
		g.Logf("%s was over %v after the launch", after, time.Since(start))
	}
}

func TestThePoolsGrowWhileManyQueuesWaitBehindAKernel(t *testing.T) {
	g := openGPU(t)
	pinned, err := devmgr.AllocPinned[byte](g.queue, 24*mib)
	require.NoError(t, err)
	data, idle := allocOn[byte](g, 24*mib), g.newQueue()
	stillRuns := g.start()
	for i := range 12 {
		q, own, host := g.newQueue(), data.Slice(i*mib, (i+1)*mib), pinned.Slice(i*mib, (i+1)*mib)
		require.NoError(t, errors.Join(q.After(g.queue), devmgr.Copy(q, own, host), devmgr.Copy(q, host, own)))
	}
	_, err = devmgr.Alloc[byte](idle, 256*mib)
	require.NoError(t, err)
	stillRuns("Alloc")
	_, err = devmgr.AllocPinned[byte](idle, 32*mib)
	require.NoError(t, err)
	stillRuns("AllocPinned")
}

func TestTheFirstDownloadOnAnIdleQueuePassesAnUploadBehindAKernel(t *testing.T) {
	for _, size := range []int{mib, 8 * mib, 64 * mib} {
		t.Run(fmt.Sprint(size/mib, " MiB"), func(t *testing.T) {
			g := openGPU(t)
			idle, uploaded, downloaded := g.newQueue(), allocOn[byte](g, size), allocOn[byte](g, 8*mib)
			require.NoError(t, errors.Join(devmgr.Fill(idle, downloaded, 7), idle.Sync(t.Context())))
			stillRuns, upload := g.start(), make(chan error)
			go func() { upload <- devmgr.Upload(g.queue, uploaded, make([]byte, size)) }()
			time.Sleep(100 * time.Millisecond) // a large upload blocks, and nothing tells when it has

			got := make([]byte, 8*mib)
			assert.NoError(t, devmgr.Download(idle, got, downloaded))
			stillRuns("Download")
			assert.EqualValues(t, 7, got[len(got)-1])
			assert.NoError(t, <-upload)
		})
	}
}

func TestConstantArgumentsOfNewSizesAndClosingTheirQueuePassAKernel(t *testing.T) {
	g := openGPU(t)
	idle, words := g.newQueue(), allocOn[uint32](g, 1024)
	stillRuns := g.start()
	for _, length := range []int{1, 100, 1000} {
		require.NoError(t, idle.Launch(g.spin, devmgr.Range(1), words.Slice(0, 1), words.Slice(1, 1+length), uint32(1)))
	}
	stillRuns("Launch")
	require.NoError(t, idle.Close())
	stillRuns("Close")
}
