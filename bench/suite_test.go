package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// The suite starts its own binary as gpuyard's contender.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "--worker") {
		main()
		return
	}
	testrig.Main(m)
}

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmarks run on Linux")
	}
}

// everyRowHasAFigure runs a quick suite, and checks it against its own list of rows.
func everyRowHasAFigure(t *testing.T, args ...string) {
	needLinux(t)
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	o, err := parseFlags(append(args, "--quick", "--timeout", "2m", "--json", filepath.Join(dir, "rows.json")))
	require.NoError(t, err)
	var printed, listed strings.Builder
	require.NoError(t, run(o, &printed), "%s", &printed)
	o.list = true
	require.NoError(t, run(o, &listed))

	text, err := os.ReadFile(o.json)
	require.NoError(t, err)
	var saved table
	require.NoError(t, json.Unmarshal(text, &saved))
	var names []string
	for _, r := range saved.Rows {
		names = append(names, r.Name)
		assert.Contains(t, printed.String(), r.Name)
		for _, f := range append(r.Peers, r.Ours) {
			assert.NotEmpty(t, f.Samples, "%s, %s: %s", r.Name, f.Name, f.Error)
		}
	}
	assert.ElementsMatch(t, strings.Split(strings.TrimSpace(listed.String()), "\n"), names)
}

func TestEveryRowRunsOnTheHost(t *testing.T) {
	slow.Test(t)
	traces := t.TempDir()
	const lifetimes = "id,lower,upper,size\n0,0,2,4096000\n1,1,3,512\n"
	require.NoError(t, os.WriteFile(filepath.Join(traces, "two buffers.csv"), []byte(lifetimes), 0o600))
	everyRowHasAFigure(t, "--backend", "host", "--traces", traces)
}

func TestTheOpenCLBaselineDoesTheSameWork(t *testing.T) {
	slow.Test(t)
	testrig.Config(t, testrig.PoCL)
	if _, err := exec.LookPath("g++"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("the baseline needs g++")
	}
	everyRowHasAFigure(t, "--backend", "opencl", "--only", "^data/opencl/(heat|pipeline|pinned|launch$|.*load/4KiB)")
}

func TestAContenderThatFailsIsExplainedAndStartedAgain(t *testing.T) {
	needLinux(t)
	const double = `echo ready double; while read -r verb; do case $verb in
		crash) echo out of luck >&2; exit 1;; hang) read -r verb;; *) echo noise; echo '{"ns":7}';; esac; done`
	shell := command{program: func() (string, error) { return exec.LookPath("sh") }, args: []string{"-c", double}}
	p := &process{command: shell, timeout: time.Minute}
	defer p.stop()
	p.start()
	_, err := p.ask("crash")
	assert.EqualError(t, err, "crash: out of luck")

	p.start()
	p.timeout = time.Millisecond
	_, err = p.ask("hang")
	assert.EqualError(t, err, "hang: no answer in 1ms")

	p.timeout = time.Minute
	p.start()
	r, err := p.ask("pair")
	require.NoError(t, err)
	assert.Equal(t, reply{"ns": 7}, r)
}

func TestBadFlagsAreRefusedWithTheirCause(t *testing.T) {
	for args, want := range map[string]string{
		"--backend metal":  `--backend is "metal"`,
		"--only (":         "--only: error parsing regexp",
		"--only absent":    `no row matches "absent"`,
		"--traces absent":  "--traces: open absent",
		"--quick anything": `unexpected argument "anything"`,
	} {
		o, err := parseFlags(append([]string{"--work", t.TempDir()}, strings.Fields(args)...))
		if err == nil {
			err = run(o, io.Discard)
		}
		assert.ErrorContains(t, err, want)
	}
}

func TestConjugateGradientsRunOnOpenCL(t *testing.T) {
	slow.Test(t)
	testrig.Config(t, testrig.PoCL)
	everyRowHasAFigure(t, "--backend", "opencl", "--only", "^group/opencl/(cg-64/host-sum|sum)")
}

func TestConjugateGradientsHaveTheExamplesKernels(t *testing.T) {
	if _, err := os.Stat("kernels"); err != nil {
		t.Skip("needs the source tree")
	}
	example, err := os.ReadFile("../examples/cg/kernels.go")
	require.NoError(t, err)
	assert.Contains(t, string(example), "`\n"+strings.TrimSpace(cgText)+"`", "copy them to bench/kernels")
}

func TestHeatIsTheExamplesKernel(t *testing.T) {
	if _, err := os.Stat("kernels"); err != nil {
		t.Skip("needs the source tree")
	}
	example, err := os.ReadFile("../examples/heat/heat.cl")
	require.NoError(t, err)
	assert.Equal(t, string(example), heatText, "copy it to bench/kernels, and check heatDepth and the launches")
}
