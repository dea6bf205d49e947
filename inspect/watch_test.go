package inspect

import (
	"errors"
	"testing"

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
