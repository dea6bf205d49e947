package inspect

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/inspection"
)

func TestADeviceThatOnlyWaitsIsNotBusy(t *testing.T) {
	cfg, err := config.Parse([]byte("{backend: host, host: {devices: 3}}"))
	require.NoError(t, err)
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, m.Close()) }()
	gate := make(chan struct{})
	held := devmgr.Source{Go: map[string]devmgr.GoKernel{"held": devmgr.GoFunc(func(devmgr.Part) { <-gate })}}
	kernel, buildErr := m.Devices()[0].BuildKernel(held, "held")
	working, workingErr := m.Devices()[0].Queue("compute")
	waiting, waitingErr := m.Devices()[1].Queue("compute")
	require.NoError(t, errors.Join(buildErr, workingErr, waitingErr))

	j := newJob(m)
	j.watcher.setWatched(true)
	m.Step("one")
	m.Step("two")
	require.NoError(t, errors.Join(working.Launch(kernel, devmgr.Range(1)), waiting.After(working)))
	j.watcher.look()
	close(gate)
	require.NoError(t, errors.Join(working.Sync(t.Context()), waiting.Sync(t.Context())))
	j.watcher.look()

	reply := j.describe(inspection.Request{Topic: inspection.TopicStats})
	assert.EqualValues(t, 2, reply.Steps)
	for i, busy := range []int64{1, 0, 0} {
		looks := reply.Devices[i].Looks
		assert.Equal(t, []int64{2, busy}, []int64{looks.All, looks.Busy}, "device %d", i)
	}
	assert.Zero(t, reply.Devices[2].Looks.DriverCalls, "an idle device is not asked")
}

func TestAWatchedManagerMayWorkAndClose(t *testing.T) {
	cfg, err := config.Parse([]byte("backend: host"))
	require.NoError(t, err)
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	a, errA := m.Devices()[0].Queue("compute")
	b, errB := m.Devices()[1].Queue("compute")
	buffer, errBuffer := devmgr.Alloc[byte](a, 1<<16)
	require.NoError(t, errors.Join(errA, errB, errBuffer))

	w := newJob(m).watcher
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { w.run(ctx) })
	for w.extend(time.Hour)[0].All < 20 {
		require.NoError(t, errors.Join(devmgr.Fill(a, buffer, 1), b.After(a), a.After(b)))
	}
	require.NoError(t, errors.Join(buffer.Free(), m.Close()))
	stop()
	running.Wait()
	assert.WithinDuration(t, time.Now(), w.until, longestWatch)
}
