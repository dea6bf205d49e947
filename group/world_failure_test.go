//go:build unix

package group_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// mishap is a rank's program, on a world of three of which the last goes astray.
type mishap struct {
	*rig
	astray bool
	a, b   *group.Array[float32]
	sum    group.Buffers[float32]
}

var smallLayout = group.Layout{Planes: 12, PlaneLen: 100, Ghosts: 1}

// either makes one call on the rank that goes astray, and another on the rest.
func (m *mishap) either(astray, usual func() error) error {
	if m.astray {
		return astray()
	}
	return usual()
}

func (m *mishap) exchange() error { return group.Exchange(m.g, m.a) }
func (m *mishap) add() error      { return group.Sum(m.g, m.sum, m.a) }

var mishaps = []struct {
	name  string
	quick bool
	run   func(m *mishap) error
	want  []string // in every rank's error
}{
	{"another layout", true, func(m *mishap) error {
		l := smallLayout
		if m.astray {
			l.PlaneLen++
		}
		c, err := group.NewArray[float32](m.g, l)
		return errors.Join(err, group.Exchange(m.g, c), m.add())
	}, []string{"group.NewArray for array 3", "PlaneLen:100", `PlaneLen:101[^}]*} on rank 2`}},
	{"another call", false, func(m *mishap) error {
		return errors.Join(m.either(m.add, m.exchange), m.either(m.exchange, m.add))
	}, []string{`group.Sum[^}]*} on rank 2`, "group.Exchange"}},
	{"another array", false, func(m *mishap) error {
		return errors.Join(m.either(func() error { return group.Exchange(m.g, m.b) }, m.exchange), m.add())
	}, []string{`for array 2[^}]*} on rank 2`, "for array 1"}},
	{"a refusal and an early close", true, func(m *mishap) error {
		return m.either(func() error {
			return errors.Join(group.Sum(m.g, m.sum[:1], m.a), m.a.Free(), m.b.Free(), m.sum.Free(), m.m.Close())
		}, m.add)
	}, []string{`group.Sum \(refused\) on rank 2`, "the last error on rank 2 was: .*1 buffer for 2 devices"}},
	{"a refusal that is ignored", false, func(m *mishap) error {
		_ = m.either(func() error { return group.Sum(m.g, m.sum[:1], m.a) }, m.add)
		return m.add()
	}, []string{`group.Sum \(refused\) on rank 2`, "1 buffer for 2 devices"}},
	{"a kernel's fault", true, func(m *mishap) error {
		if m.astray {
			release := m.hold(1) // so that the launch itself does not see the fault
			m.runGo(1, func() { panic("a planted fault") })
			release()
		}
		return m.add()
	}, []string{"failed on rank 2", "a planted fault"}},
	{"a fault that its own rank does not look for", false, func(m *mishap) error {
		if !m.astray {
			return m.add()
		}
		release := m.hold(1)
		m.runGo(1, func() { panic("a planted fault") })
		release()
		for m.g.Each(func(int, *devmgr.Queue) error { return nil }) == nil {
			time.Sleep(10 * time.Millisecond) // Each asks no driver
		}
		return nil
	}, []string{"failed on rank 2", "a planted fault"}},
	{"an array of another world", false, func(m *mishap) error {
		other, err := group.World(m.m, "copy")
		m.ok(err)
		c := arrayOf[float32](&rig{T: m.T, g: other}, smallLayout, nil)
		return m.either(func() error { return group.Sum(m.g, m.sum, c) }, m.add)
	}, []string{`of world "copy"[^}]*} on rank 2`}},
	{"two worlds in another order", false, func(m *mishap) error {
		other, err := group.World(m.m, "copy")
		m.ok(err)
		first, second := m.g, other
		if m.astray {
			first, second = other, m.g
		}
		return errors.Join(first.Barrier(), first.Sync(m.ctx), second.Barrier(), second.Sync(m.ctx))
	}, []string{"rank 2", `"copy"`, "neither has made the other's call"}},
}

// goAstray is a rank's side of a test. It prints the error that it ends with.
func goAstray(t *testing.T, timeout int, run func(m *mishap) error) {
	cfg := testrig.Config(t, testrig.Host)
	cfg.MPI.Timeout = timeout
	manager, err := devmgr.Open(cfg)
	require.NoError(t, err)
	g, err := group.World(manager, "compute")
	require.NoError(t, err)
	rank, _ := g.Rank()
	m := &mishap{rig: &rig{T: t, ctx: t.Context(), m: manager, g: g, qs: g.Queues()}, astray: rank == 2}
	m.a, m.b = arrayOf[float32](m.rig, smallLayout, nil), arrayOf[float32](m.rig, smallLayout, nil)
	m.sum = buffersOf[float32](m.rig, 1)
	m.ok(m.add(), g.Sync(m.ctx), g.Interrupted(m.ctx))

	err = errors.Join(run(m), g.Sync(m.ctx), manager.Close())
	fmt.Printf("rank %d ends with: %.3000s\n", rank, strings.ReplaceAll(fmt.Sprint(err), "\n", "; "))
	time.Sleep(time.Second) // the launcher ends the other ranks once one has gone
	os.Exit(1)
}

func assertRanksEndWith(t *testing.T, output string, ranks int, patterns ...string) {
	for rank := range ranks {
		for _, pattern := range patterns {
			assert.Regexp(t, fmt.Sprintf("rank %d ends with: .*%s", rank, pattern), output)
		}
	}
}

func TestARankThatGoesAstrayEndsTheJobWithItsCause(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, mpi mpitest.MPI) {
		for _, c := range mishaps {
			t.Run(c.name, func(t *testing.T) {
				if !c.quick {
					slow.Test(t)
				}
				if t.Parallel(); mpitest.IsRank() {
					goAstray(t, 0, c.run)
				}
				output, _ := mpi.Rerun(t, 3)
				assertRanksEndWith(t, output, 3, c.want...)
			})
		}
	})
}

// A launcher does not notice a rank that is stopped, just as some do not end a job for one that is killed.
func TestARankThatGivesNoSignOfLifeEndsTheJob(t *testing.T) {
	slow.Test(t)
	if t.Parallel(); mpitest.IsRank() {
		goAstray(t, 3, func(m *mishap) error {
			return m.either(func() error { return syscall.Kill(os.Getpid(), syscall.SIGSTOP) }, m.add)
		})
	}
	output, _ := mpitest.OpenMPI(t).Rerun(t, 3)
	assertRanksEndWith(t, output, 2, "rank 2 has given no sign of life for 3s")
}

func TestARankThatIsOnlyBusyIsWaitedFor(t *testing.T) {
	slow.Test(t)
	if t.Parallel(); !mpitest.OpenMPI(t).OnRanks(t, 2) {
		return
	}
	cfg := testrig.Config(t, testrig.Host)
	cfg.MPI.Timeout = 2
	r := newWorldRig(t, cfg)
	if rank, _ := r.g.Rank(); rank == 1 {
		time.Sleep(5 * time.Second)
	}
	r.ok(r.g.Barrier(), r.g.Sync(r.ctx))
}

func TestAProgramThatIgnoresTheFailureIsEnded(t *testing.T) {
	slow.Test(t)
	if t.Parallel(); mpitest.IsRank() {
		goAstray(t, 0, func(m *mishap) error {
			_ = m.either(m.add, m.exchange)
			time.Sleep(time.Hour)
			return nil
		})
	}
	output, err := mpitest.OpenMPI(t).Rerun(t, 3)
	assert.Error(t, err)
	assert.Regexp(t, "ends the job, since its manager is still open: .*group.Sum", output)
}

func TestALibraryThatDoesNotMatchTheLauncherIsAnError(t *testing.T) {
	if t.Parallel(); mpitest.IsRank() {
		cfg := testrig.Config(t, testrig.Host)
		cfg.MPI.Library = "libmpi.so.40"
		_, err := group.World(testrig.Open(t, cfg), "compute")
		assert.ErrorContains(t, err, "started 2 ranks")
		assert.ErrorContains(t, err, "counts 1, so that library does not match the launcher")
		return
	}
	output, err := mpitest.MPICH(t).Rerun(t, 2, append(mpitest.OpenMPI(t).Env, "OMPI_MCA_btl=self")...)
	require.NoError(t, err, output)
	assert.Equal(t, 2, strings.Count(output, "--- PASS"), output)
}

func TestALauncherThatCannotStartMPIIsAnError(t *testing.T) {
	for name, value := range map[string]string{"TORCHELASTIC_RUN_ID": "1", "LOCAL_RANK": "0", "WORLD_SIZE": "2"} {
		t.Setenv(name, value)
	}
	_, err := group.World(testrig.Open(t, testrig.Config(t, testrig.Host)), "compute")
	assert.ErrorContains(t, err, "torchrun cannot start an MPI job")
}

func TestAWorldWorksBesideAProgramsOwnMPI(t *testing.T) {
	slow.Test(t)
	mpi := mpitest.OpenMPI(t)
	if _, err := os.Stat("testdata/ownmpi"); err != nil {
		t.Skip("needs Go and the source tree")
	}
	program := filepath.Join(t.TempDir(), "ownmpi")
	output, err := testrig.GoBuild("-o", program, "./testdata/ownmpi").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for mode, want := range map[string]string{
		"multiple":  "the sum is 12, and the program's own message is 7",
		"end-first": "the sum is 12, and the program's own message is 7",
		"funneled":  "MPI runs with MPI_THREAD_FUNNELED",
	} {
		output, err := mpi.Launch(t, 2, exec.Command(program, mode)).CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, 2, strings.Count(string(output), want), "%s: %s", mode, output)
	}
}
