package group_test

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// The tests in this file run on a test double of libcuda, and say nothing about hardware.

// onDouble runs f in a child process with three cards, and checks at the end that the driver has everything back.
func onDouble(t *testing.T, peers cudadouble.Peers, change func(*config.Config), f func(r *rig, log *bytes.Buffer)) {
	o := cudadouble.Options{Devices: 3, Peers: peers}
	if !cudadouble.Run(t, o) {
		return
	}
	t.Cleanup(func() {
		for ordinal := range o.Devices {
			assert.Zero(t, cudadouble.Device(ordinal).Live, "device %d", ordinal)
		}
	})
	cfg, log := config.Default(), new(bytes.Buffer)
	cfg.Backend, cfg.Kernels.Cache = config.BackendCUDA, config.CacheOff
	change(&cfg)
	f(newRig(t, cfg, devmgr.WithLogger(slog.New(slog.NewTextHandler(log, nil)))), log)
}

// passesBetweenCards runs a step of every call, submitted and then replayed. The double runs no kernel of ours, so the
// step makes each result the next call's input by copies.
func passesBetweenCards(r *rig) {
	const planeLen, long = 1500, 1<<17 + 1
	l := group.Layout{Planes: len(r.qs) + 1, PlaneLen: planeLen, Ghosts: 2, Periodic: true}
	a, b := arrayOf[uint64](r, l, nil), arrayOf[uint64](r, l, nil)
	sum, wide := buffersOf[uint64](r, 1), buffersOf[uint64](r, long)
	step := func(g *group.Group) error {
		return errors.Join(group.ExchangeDuring(g, a, func() error { return group.Dot(g, sum, a, a) }),
			g.Each(func(i int, q *devmgr.Queue) error {
				return errors.Join(devmgr.Copy(q, b.Interior(i), a.Part(i).Slice(0, b.Interior(i).Len())),
					devmgr.Fill(q, wide[i], 0x0101010101010101), devmgr.Copy(q, wide[i].Slice(long-1, long), sum[i]))
			}),
			group.Exchange(g, b), group.AllReduce(g, group.OpSum, wide), group.AllReduce(g, group.OpSum, sum))
	}
	graph := r.capture(step)
	for round := range 3 {
		values, devices := drawn(l.Planes*planeLen+round, (*rand.Rand).Uint64)[round:], uint64(len(r.qs))
		r.ok(group.Upload(r.g, a, values))
		if round == 0 {
			r.ok(step(r.g))
		} else {
			r.ok(r.g.Replay(graph))
		}
		var dot uint64
		for _, v := range values {
			dot += v * v
		}
		cut := len(values) - 2*planeLen
		requireExchanged(r, l, b, slices.Concat(values[cut:], values[:cut]), 0)
		require.Equal(r, devices*dot, agreed(r, sum))
		want := append(slices.Repeat([]uint64{devices * 0x0101010101010101}, long-1), devices*dot)
		for i := range r.qs {
			require.True(r, slices.Equal(want, read(r, i, wide[i])), "device %d", i)
		}
	}
}

func TestAStepIsOneGraphBetweenCardsWhateverTheirPeers(t *testing.T) {
	for name, c := range map[string]struct {
		peers cudadouble.Peers
		split int
		route devmgr.Route
	}{
		"work": {cudadouble.PeersWork, 1, devmgr.RoutePeer}, "split": {cudadouble.PeersWork, 2, devmgr.RoutePeer},
		"refuse": {cudadouble.PeersNone, 1, devmgr.RouteStaged}, "drop": {cudadouble.PeersDrop, 1, devmgr.RouteStaged},
	} {
		t.Run(name, func(t *testing.T) {
			onDouble(t, c.peers, func(cfg *config.Config) { cfg.Split = c.split }, func(r *rig, log *bytes.Buffer) {
				route, err := r.qs[0].Device().Route(r.qs[len(r.qs)-1].Device())
				r.ok(err)
				assert.Equal(t, c.route, route)
				passesBetweenCards(r)
				assert.EqualValues(t, 2, cudadouble.Calls("cuGraphLaunch"))
				assert.NotContains(t, log.String(), "list of commands")
			})
		})
	}
}

func TestAStepIsAListIfTheDriverMakesNoGraphOverSeveralCards(t *testing.T) {
	onDouble(t, cudadouble.PeersWork, func(*config.Config) {}, func(r *rig, log *bytes.Buffer) {
		const notSupported = 801
		cudadouble.Fail("cuGraphInstantiateWithFlags", 0, notSupported)
		passesBetweenCards(r)
		assert.Zero(t, cudadouble.Calls("cuGraphLaunch"))
		assert.Contains(t, log.String(), "replayed as a list of commands")
	})
}

func TestAStepPassesBetweenACUDAAndAnOpenCLDevice(t *testing.T) {
	pocl := testrig.Config(t, testrig.PoCL).Devices.List[0]
	onDouble(t, cudadouble.PeersWork, func(cfg *config.Config) {
		cfg.Backend, cfg.Debug = config.BackendAuto, true
		cfg.Devices.List = []config.Selector{
			{Backend: config.BackendCUDA}, pocl, {Backend: config.BackendCUDA, Index: 1},
		}
	}, func(r *rig, _ *bytes.Buffer) { passesBetweenCards(r) })
}

func TestReplaysInARowWaitOnlyForWorkInBetween(t *testing.T) {
	onDouble(t, cudadouble.PeersWork, func(*config.Config) {}, func(r *rig, _ *bytes.Buffer) {
		each := buffersOf[uint32](r, 1)
		graph := r.capture(func(g *group.Group) error { return devmgr.Fill(g.Queues()[2], each[2], 1) })
		r.ok(r.g.Replay(graph))
		before := cudadouble.Calls("cuStreamWaitEvent")
		const replays = 10
		for range replays {
			r.ok(r.g.Replay(graph))
		}
		assert.LessOrEqual(t, cudadouble.Calls("cuStreamWaitEvent")-before, int64(replays*(len(r.qs)-1)))
	})
}
