package devmgr_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestOpenGivesTheDevicesThatListSelects(t *testing.T) {
	eachLab(t, func(l *lab) {
		listing, err := devmgr.List(l.cfg)
		l.ok(err)
		devices := l.m.Devices()
		selected := slices.DeleteFunc(listing.Devices, func(d devmgr.ListedDevice) bool { return !d.Selected })
		require.Len(l, devices, len(selected)*l.cfg.Split)
		for _, listed := range selected {
			assert.Equal(l, listed.Info, devices[listed.Index].Info())
		}
		for i, d := range devices {
			info := d.Info()
			assert.Equal(l, fmt.Sprintf("device %d (%s:%d %s)", i, l.cfg.Backend, info.Ordinal, info.Name), d.String())
			assert.NotEmpty(l, info.Name)
			assert.Positive(l, min(info.Memory, info.Alignment, int64(info.Units)))
			assert.Zero(l, d.Stats().Device.Reserved+d.Stats().Pinned.Reserved)
		}
		clear(devices)
		assert.Same(l, l.d, l.m.Devices()[0], "the caller owns the slice")
	})
}

func TestSplitDividesThePoolButNotTheContext(t *testing.T) {
	eachLab(t, func(l *lab) {
		require.GreaterOrEqual(l, len(l.m.Devices()), 4)
		for _, d := range l.m.Devices()[:4] {
			stats := d.Stats()
			assert.Equal(l, []int64{16 * mib, 8 * mib, 1},
				[]int64{stats.Device.Limit, stats.Pinned.Limit, stats.ContextsCreated})
			assert.Equal(l, l.d.Info().Ordinal, d.Info().Ordinal)
		}
		l.far = l.queue(l.m.Devices()[3], "copy")
		assert.Equal(l, devmgr.RouteLocal, l.route())
		copyAcross(l, 1000)
	}, func(c *config.Config) { c.Split = 4 }, poolMax(16*mib), pinnedMax(8*mib))
}

func contextOf(l *lab, q *devmgr.Queue) (handle uintptr) {
	l.ok(q.Do(func(n devmgr.Native) error {
		handle = n.Context
		return nil
	}))
	return handle
}

func TestManagersShareAContextAndOutliveEachOther(t *testing.T) {
	labsOn(t, driverTargets, func(first *lab) {
		second := newLab(first.T, first.cfg)
		assert.Equal(first, contextOf(first, first.q), contextOf(second, second.q))
		assert.Equal(first, first.cfg.Split > 1, contextOf(first, first.q) == contextOf(first, first.far))
		assert.EqualValues(first, 1, second.d.Stats().ContextsCreated)
		b := holding(second, second.q, []uint32{1})
		first.ok(wander(first.q, first.kernel(first.q, "add"), 1), second.q.After(first.q), first.m.Close())
		second.add(second.q, b, b, 1)
		assert.Equal(second, []uint32{2}, contents(second, second.q, b))
	})
}

// wander does one round of work, and lets the goroutine move to another thread between the calls.
func wander(q *devmgr.Queue, add *devmgr.Kernel, value uint32) error {
	var b devmgr.Buffer[uint32]
	got := []uint32{value}
	for _, call := range []func() error{
		func() (err error) { b, err = devmgr.Alloc[uint32](q, 1); return err },
		func() error { return devmgr.Upload(q, b, got) },
		func() error { return launchAdd(q, add, b, b, 1) },
		func() error { return devmgr.Download(q, got, b) },
		func() error { return b.Free() },
	} {
		if err := call(); err != nil {
			return err
		}
		runtime.Gosched()
	}
	if got[0] != value+1 {
		return fmt.Errorf("%d plus 1 came back as %d", value, got[0])
	}
	return nil
}

func TestSixtyFourGoroutinesNeedOneContextAndNoLockedThread(t *testing.T) {
	eachLab(t, func(l *lab) {
		rounds := 30
		if info := l.d.Info(); info.Backend == config.BackendCUDA && info.Name != doubleName {
			rounds = 1000
		}
		add := l.kernel(l.q, "add")
		l.together(64, func(worker int) error {
			q, err := l.d.NewQueue(devmgr.QueueOptions{})
			for round := 0; round < rounds && err == nil; round++ {
				err = wander(q, add, uint32(worker<<16+round))
			}
			return errors.Join(err, q.Close())
		})
		assert.EqualValues(l, 1, l.d.Stats().ContextsCreated)
	})
}

func TestYAMLAndVariablesReachTheDevices(t *testing.T) {
	t.Setenv("GPUYARD_PINNED_MAX", "1.5GiB")
	cfg := configured(t, "backend: host\nhost: {devices: 3, memory: 1GiB}\npool: {max: 80%}\npinned: {initial: 1MiB}")
	devices := testrig.Open(t, cfg).Devices()
	require.Len(t, devices, 3)
	stats := devices[2].Stats()
	assert.EqualValues(t, 858993408, stats.Device.Limit, "rounded down to the alignment")
	assert.EqualValues(t, 1610612736, stats.Pinned.Limit)
	assert.GreaterOrEqual(t, stats.Pinned.Reserved, int64(mib))
}

func TestAConfigurationThatCannotWorkIsRefusedByOpen(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent", "file")
	for want, change := range map[string]setting{
		`config\.Default`:                   func(c *config.Config) { *c = config.Config{} },
		"split":                             func(c *config.Config) { c.Split = config.MaxSplit + 1 },
		`pool\.max`:                         func(c *config.Config) { c.Pool.Max = config.Percent(120) },
		`pool\.max is 5 GiB and the device`: poolMax(5 * gib),
		`pool\.initial.*4 ?GiB.*pool\.max`:  func(c *config.Config) { c.Pool.Initial = config.Bytes(4 * gib) },
		`pinned\.initial`:                   func(c *config.Config) { c.Pinned.Initial = config.Bytes(1 << 50) },
		`pool\.log: .*absent`:               func(c *config.Config) { c.Pool.Log = absent },
		`Timeline.*absent`:                  func(c *config.Config) { c.Timeline.File = absent },
	} {
		cfg := testrig.Config(t, testrig.Host)
		change(&cfg)
		m, err := devmgr.Open(cfg)
		assert.Nil(t, m)
		assert.Regexp(t, want, err)
	}
	testrig.On(t, poclTarget, func(t *testing.T, cfg config.Config) {
		cfg.Pool.Growth = config.GrowthPages
		refusal(t, errorOf(devmgr.Open(cfg)), devmgr.ErrInvalid, "cannot map pages; use auto or slabs")
	})
}

func TestEachRunsDevicesSideBySideAndStopsThemAtTheFirstError(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		meeting := make(chan *devmgr.Device)
		l.ok(l.m.Each(background, func(_ context.Context, d *devmgr.Device) error {
			select {
			case meeting <- d:
			case other := <-meeting:
				assert.NotSame(l, d, other)
			}
			return nil
		}))

		l.block(l.q)
		mine := errors.New("the far device's part is wrong")
		work := func(ctx context.Context, d *devmgr.Device) error {
			if d == l.d {
				return l.q.Sync(ctx)
			}
			return mine
		}
		err := l.m.Each(background, work)
		refusal(l, err, mine, "Each on device 1")
		assert.NotErrorIs(l, err, context.Canceled)
		assert.ErrorIs(l, l.m.Each(cancelled(), work), context.Canceled)
	})
}

func TestDivideSharesOutEveryItemOnceAndEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, parts, next := rapid.IntMin(0).Draw(t, "n"), rapid.IntRange(1, 40).Draw(t, "parts"), 0
		for part := range parts {
			lo, hi := devmgr.Divide(n, part, parts)
			require.Equal(t, next, lo)
			require.Contains(t, []int{0, 1}, hi-lo-n/parts)
			next = hi
		}
		require.Equal(t, n, next)
	})
	for _, wrong := range [][3]int{{5, 0, 0}, {5, -1, 2}, {5, 2, 2}, {-5, 0, 2}} {
		lo, hi := devmgr.Divide(wrong[0], wrong[1], wrong[2])
		assert.Equal(t, lo, hi)
	}
}
