//go:build cgo && linux

package preload

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// A scenario is a case of a client's, and how many of its allocations must be served.
type scenario struct{ name, served string }

func checkScenarios(t *testing.T, client string, env []string, scenarios ...scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			o := newJob(t, env...).alike(client, s.name)
			assert.Regexp(t, "^"+s.served+"$", o.served(), "%s%s", o.stdout, o.stderr)
		})
	}
}

func TestAProgramIsServedAndSeesNoDifference(t *testing.T) {
	onEachDriver(t, func(t *testing.T, client string, gpu bool) {
		checkScenarios(t, client, nil,
			scenario{"linked", "9/10 0/0"},
			scenario{"dlsym", "9/10 0/0"},
			scenario{"proc_address", "9/10 0/0"},
			scenario{"threads", `7[89]\d/800 0/4`},
			scenario{"child", "9/10 0/0, 0/1 0/0"},
			scenario{"fork", "1/2 0/0"},
			scenario{"reset", "2/5 2/4"},
			scenario{"release", "4/6 4/6"},
			scenario{"capture", `1/\d 0/0`},
			scenario{"stream_gone", "2/3 0/0"},
			scenario{"context_gone", "9/10 0/0"},
			scenario{"joined_gone", "1/2 0/0"},
			scenario{"shared_release", "1/2 0/1"},
			scenario{"surplus", "1/2 1/2"},
			scenario{"sizes", "1/4 0/0"},
			scenario{"pinned", "0/0 3/6"},
			scenario{"misuse", "0/4 0/2"},
			scenario{"identity", "0/2 0/0"},
			scenario{"many", "4096/10000 0/0"},
		)
		if gpu {
			checkScenarios(t, client, nil, scenario{"created", "3/6 3/6"}, scenario{"thread_gone", "9/10 0/0"})
		} else {
			checkScenarios(t, client, nil, scenario{"devices", "1/3 0/0"}, scenario{"interrupted", ""})
		}

		t.Run("a free waits", func(t *testing.T) {
			j := newJob(t)
			o := j.succeed(j.devctlRun(client, "wait")...)
			assert.Equal(t, strings.Repeat(fmt.Sprintln("words[1] =", 0x01010101), 4), o.stdout)
			assert.Equal(t, "2/8 1/8", o.served())
		})
		t.Run("an endless capture is named", func(t *testing.T) {
			assert.Contains(t, newJob(t).alike(client, "endless").stderr, "until a stream capture that never ended")
		})
		t.Run("outgrown arrays are not kept", func(t *testing.T) {
			o := newJob(t).alike(client, "grow")
			assert.Equal(t, "17/31 0/0", o.served())
			assert.Contains(t, o.stderr, "keeping at most 10.0 MiB")
		})
		t.Run("zero", func(t *testing.T) {
			j := newJob(t)
			assert.Contains(t, j.succeed(j.devctlRun(client, "zero")...).stdout, "= 255")
			o := j.succeed(j.devctlRun("--zero", client, "zero")...)
			assert.NotContains(t, o.stdout, "= 255")
			assert.Equal(t, "1/2 1/3", o.served())
		})
		t.Run("limits", func(t *testing.T) {
			o := newJob(t, "GPUYARD_POOL_MAX=256MiB").alike(client, "bound")
			assert.Contains(t, o.stderr, "keeping at most 62.0 MiB and 0.0 MiB")
			assert.Equal(t, "0/0 0/6", newJob(t, "GPUYARD_PINNED_MAX=1MiB").alike(client, "pinned").served())
			shared := newJob(t, "GPUYARD_POOL_MAX=1%", "GPUYARD_RANKS_PER_DEVICE=4096")
			assert.Equal(t, "0/4 0/0", shared.alike(client, "sizes").served())
		})
	})
}

func TestTheDriversNamesMeanWhatTheyDid(t *testing.T) {
	onEachDriver(t, func(t *testing.T, _ string, _ bool) {
		j := newJob(t)
		build := func(name string, flags ...string) string {
			return j.compile("names.c", name, append(flags, "-ldl")...)
		}
		variables := build("variables.so", "-DVARIABLES", "-shared", "-fPIC")
		lazy := build("lazy.so", withDriver("-DLINKED", "-shared", "-fPIC", "-Wl,-z,lazy")...)
		eager := build("eager.so", withDriver("-DLINKED", "-shared", "-fPIC", "-fno-plt", "-Wl,-z,now,-z,relro")...)
		loader := build("loader", "-DMAIN=RTLD_LAZY")
		for name, program := range map[string][]string{
			"variables, linked": {build("linked", "-DMAIN=0", "-Wl,--no-as-needed", variables)},
			"variables, loaded": {loader, variables},
			"lazy binding":      {loader, lazy},
			"eager binding":     {loader, eager},
			"deep binding":      {build("deep", "-DMAIN=RTLD_NOW|RTLD_DEEPBIND"), eager},
			"a fixed address":   {build("fixed", withDriver("-DMAIN=0", "-DLINKED", "-fno-pic", "-no-pie")...)},
			"gprof, linked":     {build("gprof", withDriver("-DMAIN=0", "-DLINKED", "-pg", "-rdynamic")...)},
			"gprof, loaded":     {build("gprof-loader", "-DMAIN=RTLD_NOW", "-pg", "-rdynamic"), variables},
		} {
			t.Run(name, func(t *testing.T) {
				o := newJob(t).alike(program...)
				assert.Contains(t, o.stdout, "failed 0")
				assert.Equal(t, "9/10 0/0", o.served())
			})
		}
	})
}

// On a GPU this needs the card to itself.
func TestKeptMemoryIsNeverInTheWay(t *testing.T) {
	onEachDriver(t, func(t *testing.T, client string, gpu bool) {
		// With no lower limit, only a failure makes the library give anything back.
		unlimited := []string{"GPUYARD_POOL_MAX=100%"}
		checkScenarios(t, client, unlimited,
			scenario{"info", "1/2 0/0"},
			scenario{"full", "0/3 0/0"},
			scenario{"neighbour", "0/1 0/0, 0/2 0/0"},
		)
		if gpu {
			checkScenarios(t, buildOnRuntime(t), unlimited, scenario{"launch", "0/3 0/0"})
		}
	})
}

func TestAStoppedNeighbourIsWaitedForOnlyOnce(t *testing.T) {
	if !onDouble(t) {
		return
	}
	client, j := buildClient(t), newJob(t)
	neighbour := j.command(j.devctlRun(client, "stopped")...)
	require.NoError(t, neighbour.Start())
	_, err := syscall.Wait4(neighbour.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(t, err)

	// Its 64 MiB count as free until it has failed to give them back.
	const refused = "cuMemAlloc_v2(&(CUdeviceptr){0}, 2048 * MiB) = 2\n"
	const before, after = "taken_memory() / MiB = 192\n" + refused, "taken_memory() / MiB = 256\n" + refused
	assert.Equal(t, before+after+after, j.succeed(j.devctlRun(client, "ask")...).stdout)
	require.NoError(t, neighbour.Process.Signal(syscall.SIGCONT))
	assert.NoError(t, neighbour.Wait())
}

func buildOnRuntime(t *testing.T, flags ...string) string {
	testrig.Config(t, testrig.CUDA)
	need(t, "nvcc")
	j := newJob(t)
	j.succeed(append([]string{"nvcc", "-arch=native", "-o", "runtime", source(t, "testdata/runtime.cu")}, flags...)...)
	return j.path("runtime")
}

func TestAProgramOnTheRuntimeSeesNoDifference(t *testing.T) {
	t.Run("static", func(t *testing.T) {
		checkScenarios(t, buildOnRuntime(t), nil,
			scenario{"textures", "10/20 0/0"},
			scenario{"order", "1/2 0/0"},
			scenario{"misuse", "2/5 0/1"},
			scenario{"fault", "1/3 0/0"},
			scenario{"reset", "3/6 0/3"},
			scenario{"capture", "2/6 0/0"},
			scenario{"export", "0/0 0/0, 1/3 0/0"},
		)
	})
	t.Run("with per-thread streams", func(t *testing.T) {
		checkScenarios(t, buildOnRuntime(t, "--default-stream=per-thread"), nil,
			scenario{"misuse", "2/5 0/1"},
			scenario{"capture", "2/6 0/0"},
		)
	})
}

func TestEachRankIsServedAndHasItsOwnFiles(t *testing.T) {
	need(t, "mpirun")
	onEachDriver(t, func(t *testing.T, client string, _ bool) {
		j := newJob(t, "GPUYARD_POOL_LOG=log.csv", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
		mpirun := []string{"mpirun", "--oversubscribe", "-n", "2"}
		o := j.succeed(append(mpirun, j.devctlRun("--", client, "linked")...)...)
		require.Equal(t, "9/10 0/0, 9/10 0/0", o.served())
		for rank := range 2 {
			assert.Len(t, readLog(t, j.path(fmt.Sprintf("log.rank%d.csv", rank))).Events, 20)
		}

		o = j.succeed(j.devctlRun(append(mpirun, client, "linked")...)...)
		require.Equal(t, "9/10 0/0, 9/10 0/0", o.served())
		for _, name := range []string{"log.csv", "log.2.csv"} {
			assert.Len(t, readLog(t, j.path(name)).Events, 20)
		}
	})
}
