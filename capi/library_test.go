//go:build cgo && linux

package main

import (
	"bufio"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/inspection"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/internal/trace"
	"github.com/gpuyard/gpuyard/timeline"
)

func TestFromC(t *testing.T) {
	needDrivers := []string{
		"a_reader_on_a_second_queue_is_safe", "the_host_never_gets_busy_pinned_memory", "queues_come_and_go",
		"random_work_reads_the_right_bytes",
	}
	names := append([]string{
		"opens_are_counted", "bad_arguments_are_refused", "threads_share_one_context", "close_may_race",
		"one_queue_costs_no_driver_call", "a_forked_child_is_refused", "signals_stay_the_programs",
		"debug_finds_an_overrun", "the_cache_changes_no_result", "a_cancelled_thread_finishes_its_calls",
		"handles_and_addresses_are_as_the_driver_gives_them",
	}, needDrivers...)
	on(t, everywhere, func(t *testing.T, variables []string) {
		program := compileScenarios(t)
		for _, name := range names {
			if !slices.Contains(needDrivers, name) || !slices.Contains(variables, "GPUYARD_BACKEND=host") {
				t.Run(name, func(t *testing.T) { output(t, command(t, variables, program, name)) })
			}
		}
	})
}

func TestBesideCUDAsOwnStreamsAndCaptures(t *testing.T) {
	on(t, []string{onDouble, testrig.CUDA}, func(t *testing.T, variables []string) {
		program := compileScenarios(t)
		watchAll(t)
		for _, name := range []string{
			"null_may_be_each_threads_own_stream", "threads_own_streams_do_not_wait_for_each_other",
			"threads_come_and_go", "another_cards_stream_may_use_memory",
			"a_graph_keeps_its_memory_until_it_is_destroyed", "a_graph_gets_idle_memory", "a_miss_spoils_no_capture",
			"the_default_stream_is_left_alone_during_a_capture", "waiting_spoils_no_capture",
			"captures_may_begin_and_end_at_any_moment",
		} {
			t.Run(name, func(t *testing.T) { output(t, command(t, variables, program, name)) })
		}
	})
}

func TestTopAndTheLogSeeACProgram(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	c := command(t, []string{"GPUYARD_BACKEND=host", "GPUYARD_POOL_LOG=log.{device}.csv"},
		compileScenarios(t), "is_watched")
	c.Stderr = t.Output()
	input, err := c.StdinPipe()
	require.NoError(t, err)
	lines, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	require.True(t, bufio.NewScanner(lines).Scan())

	sockets, err := inspection.Find()
	require.NoError(t, err)
	i := slices.IndexFunc(sockets, func(s inspection.Socket) bool { return s.PID == c.Process.Pid })
	require.NotEqual(t, -1, i)
	reply, err := sockets[i].Ask(t.Context(), inspection.TopicStats)
	require.NoError(t, err)
	assert.EqualValues(t, 3<<20, reply.Devices[0].Stats.Device.Live)

	require.NoError(t, input.Close())
	require.NoError(t, c.Wait())
	log, err := trace.ReadFile(filepath.Join(c.Dir, "log.0.csv"))
	require.NoError(t, err)
	var sizes []int64
	for _, e := range log.Events {
		sizes = append(sizes, e.Size)
	}
	assert.Equal(t, []int64{3 << 20, 5000, 5000, 3 << 20}, sizes)
}

// The job allocates quickly enough for the C side's caches, which the log must not miss.
func TestTheLogOfAJobThatRanOutOfMemoryIsWholeHoweverItEnds(t *testing.T) {
	program := compileScenarios(t)
	for _, ending := range []string{"ends_by_return", "ends_by_abort", "ends_by_close"} {
		t.Run(ending, func(t *testing.T) {
			c := command(t, []string{
				"GPUYARD_BACKEND=host", "GPUYARD_HOST_DEVICES=1", "GPUYARD_POOL_LOG=log.csv",
				"GPUYARD_TIMELINE_FILE=run.json", "XDG_RUNTIME_DIR=" + t.TempDir(),
			}, program, ending)
			text, err := c.CombinedOutput()
			require.Equal(t, ending == "ends_by_abort", err != nil, "%s", text)

			log, err := trace.ReadFile(filepath.Join(c.Dir, "log.csv"))
			require.NoError(t, err)
			assert.Len(t, log.Events, 2*3000+3)
			require.Len(t, log.Failures, 1)
			assert.EqualValues(t, 30<<20, log.Failures[0].Size)

			recording, err := timeline.ReadFile(filepath.Join(c.Dir, "run.json"))
			require.NoError(t, err)
			report := timeline.Analyze(recording)
			assert.True(t, report.Sources[0].UnseenWork)
			assert.Empty(t, report.Kernels)
			if ending != "ends_by_abort" { // which may lose the last few milliseconds
				assert.True(t, slices.ContainsFunc(recording.Spans, func(s timeline.Span) bool {
					return s.Kind == timeline.KindGrowth
				}))
				assert.False(t, recording.Truncated)
			}
		})
	}
}

func TestTheHeaderIsC99AndCxxAndTheLibraryHasAllOfIt(t *testing.T) {
	need(t, "c++")
	header, err := os.ReadFile("gpuyard.h")
	require.NoError(t, err)
	source := "#include <gpuyard.h>\ntypedef void (*any)(void);\nany all[] = {"
	for _, function := range regexp.MustCompile(`(gpuyard_\w+)\(.*\);`).FindAllSubmatch(header, -1) {
		source += "(any)" + string(function[1]) + ","
	}
	const perThread = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM" // as nvcc --default-stream per-thread defines
	prefix := installed(t)
	for compiler, flags := range map[string]string{"cc": "-xc -std=c99", "c++": "-xc++ -std=c++98 " + perThread} {
		c := command(t, nil, compiler, append(strings.Fields(flags+" -pedantic -Wall -Wextra -Werror - -lgpuyard"),
			"-I"+prefix+"/include", "-L"+prefix+"/lib")...)
		c.Stdin = strings.NewReader(source + "};\nint main(void) { return gpuyard_free(0, 0, 0); }\n")
		output(t, c)
	}
}

// The commands are those that the example starts with, and that the manual repeats.
func TestTheCExampleBuildsAndRunsAsItSays(t *testing.T) {
	need(t, "pkg-config")
	source, err := os.ReadFile("../examples/c/threads.c")
	require.NoError(t, err)
	manual, err := os.ReadFile("../docs/c.md")
	require.NoError(t, err)
	build := regexp.MustCompile(`//\t(cc .*)`).FindSubmatch(source)[1]
	require.Contains(t, string(manual), string(build))

	on(t, []string{testrig.PoCL, testrig.OpenCLGPU}, func(t *testing.T, variables []string) {
		variables = append(variables, "PKG_CONFIG_PATH="+installed(t)+"/lib/pkgconfig")
		c := command(t, variables, "sh", "-c", string(build)+" && ./threads 4")
		require.NoError(t, os.Symlink(absolute(t, "../examples"), filepath.Join(c.Dir, "examples")))
		contexts := "2"
		if slices.Contains(variables, "GPUYARD_SPLIT=2") {
			contexts = "1"
		}
		const costs = ` +\d+ ms +\d+ MiB\n`
		assert.Regexp(t, `a context per thread +4`+costs+`gpuyard +`+contexts+costs, output(t, c))
	})
}

// python runs one class of testdata/hooks.py.
func python(t *testing.T, variables []string, class string) {
	need(t, "python3", "c++")
	variables = append(variables, "GPUYARD_HOME="+installed(t), "PYTHONPATH="+absolute(t, "../examples/python"),
		"PYTHONDONTWRITEBYTECODE=1")
	output(t, command(t, variables, "python3", absolute(t, "testdata/hooks.py"), class))
}

func TestThePythonModuleLoadsTheLibrary(t *testing.T) {
	on(t, []string{testrig.Host, testrig.PoCL}, func(t *testing.T, variables []string) {
		python(t, variables, "Library")
	})
}

func TestPyTorchAndCuPyAllocateFromThePool(t *testing.T) {
	on(t, []string{testrig.CUDA}, func(t *testing.T, _ []string) {
		if command(t, nil, "python3", "-c", "import cupy, torch").Run() != nil {
			t.Skip("python3 lacks PyTorch or CuPy")
		}
		watchAll(t)
		python(t, []string{"GPUYARD_DEVICES=cuda:0", "GPUYARD_POOL_MAX=256MiB"}, "Hooks")
	})
}

// watchAll asks the test's programs what devctl top does, but far more often, until the test ends.
func watchAll(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	var watcher sync.WaitGroup
	answers := 0
	watcher.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			sockets, _ := inspection.Find() // programs come and go
			for _, s := range sockets {
				if _, err := s.Watch(t.Context(), time.Second); err == nil {
					answers++
				}
			}
		}
	})
	t.Cleanup(func() {
		watcher.Wait()
		assert.NotZero(t, answers)
	})
}
