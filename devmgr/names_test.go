package devmgr_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

func TestNamesShowInShortagesAndLeaks(t *testing.T) {
	for from, setting := range map[string]setting{"": func(*config.Config) {}, ` from .*names_test\.go:\d+.*`: withSites} {
		l := newLab(t, configured(t, "backend: host"), poolMax(16*mib), setting)
		var buffers [5]devmgr.Buffer[byte]
		for i, name := range []string{"u", "u", "freed", "old", "dropped"} {
			var err error
			buffers[i], err = devmgr.Alloc[byte](l.q, 2*mib)
			l.ok(err, buffers[i].SetName(name))
		}
		l.ok(buffers[2].Free(), buffers[3].SetName("new\n"), buffers[4].SetName(""))
		reused := allocate[byte](l, l.q, 2*mib)
		refusal(l, buffers[2].SetName("late"), devmgr.ErrFreed)
		refusal(l, reused.Slice(0, 1).SetName("part"), devmgr.ErrInvalid, "view")
		l.ok(devmgr.Buffer[byte]{}.SetName("nothing"))

		named := []string{`\n\t4 MiB in 2 buffers named "u"` + from + `\n`, `\n\t2 MiB in 1 buffer named "new\\n"` + from}
		_, err := devmgr.Alloc[byte](l.q, 15*mib)
		refusal(l, err, devmgr.ErrOutOfMemory, named...)
		assert.NotRegexp(l, `"freed"|"old"|"dropped"`, err.Error())

		l.ok(reused.Free(), buffers[4].Free())
		leak, ok := errors.AsType[*devmgr.LeakError](l.m.Close())
		require.True(l, ok)
		require.Len(l, leak.Sites, 2)
		assert.Regexp(l, named[0]+named[1][2:], leak.Error())
	}
}

func TestNamingEveryStepKeepsNoFreedNames(t *testing.T) {
	l := newLab(t, configured(t, "backend: host"))
	step := func() {
		b, err := devmgr.Alloc[byte](l.q, 100)
		if err != nil || b.SetName("scratch") != nil || b.Free() != nil {
			t.Fail()
		}
	}
	steps := func() {
		for range 10_000 {
			step()
		}
	}
	assert.Less(t, testing.AllocsPerRun(3, steps), 10.0, "a table that only grew would allocate")
	assert.Nil(t, l.d.Sites())
}
