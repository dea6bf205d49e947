package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/opencl"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

var onCUDA = []string{"GPUYARD_BACKEND=cuda"}

// onDouble is cudadouble.Run for a test that drives the binary, with no OpenCL device beside the double's.
func onDouble(t *testing.T, o cudadouble.Options) bool {
	t.Helper()
	path := devctlCommand(t, nil).Path // built once, rather than again in each child
	o.Env = append(o.Env, binaryVariable+"="+path, "OCL_ICD_VENDORS="+t.TempDir(), "OCL_ICD_FILENAMES=")
	return cudadouble.Run(t, o)
}

func needOpenCL(t *testing.T) {
	t.Helper()
	if _, err := opencl.Load(); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "%v", err)
		t.Skipf("there is no OpenCL device: %v", err)
	}
}

// diagnose gives each of the doctor's checks, by name, as "status: detail; fix: fix".
func diagnose(t *testing.T, status int, env []string, args ...string) map[string]string {
	t.Helper()
	report := decoded[object](t, devctl(t, env, append([]string{"doctor", "--json"}, args...)...).exits(t, status))
	assert.Equal(t, status == 0, report["ok"])
	checks := map[string]string{}
	for _, c := range objects(report["checks"]) {
		checks[c["name"].(string)] = fmt.Sprintf("%s: %s; fix: %s", c["status"], c["detail"], c["fix"])
	}
	return checks
}

func TestDoctorTriesEachSelectedDevice(t *testing.T) {
	assert.Regexp(t, `(?s)ok +host:0 .*launches.*ok +host:1 .*Every selected device works`,
		devctl(t, onHost, "doctor").exits(t, 0).stdout)
	checks := diagnose(t, 0, append([]string{"GPUYARD_POOL_MAX=4KiB"}, onHost...), "--device", "1")
	assert.Regexp(t, "^ok", checks["host:1"])
	assert.NotContains(t, checks, "host:0")
}

func TestDoctorTellsARankItsCardItsLimitAndWhy(t *testing.T) {
	if !onDouble(t, cudadouble.Options{Devices: 4, Memory: 40 << 30}) {
		return
	}
	rank := slices.Concat(onCUDA, []string{
		"GPUYARD_DEVICES=local-rank", "SLURM_PROCID=6", "SLURM_LOCALID=2", "SLURM_STEP_TASKS_PER_NODE=4",
		"SLURM_TRES_PER_TASK=gres/gpu=1", "CUDA_VISIBLE_DEVICES=2",
	})
	assert.Regexp(t, `^ok: 6 under Slurm, local rank 2 on .*: cuda:0 \(00000003-.*\), pool limit 36 GiB; `+
		`this rank has cuda:0 to itself, because SLURM_TRES_PER_TASK`, diagnose(t, 0, rank)["rank"])
}

func TestQueuesWithoutCommasAreWarnedOf(t *testing.T) {
	path := tempFile(t, "job.yaml", "queues: compute copy")
	assert.Contains(t, devctl(t, onHost, "config", "check", path).exits(t, 0).stderr, "compute, copy")
	assert.Regexp(t, "^remark.*compute, copy", diagnose(t, 0, onHost, "--config", path)["config value"])
}

func TestDoctorPassesOpenCL(t *testing.T) {
	needOpenCL(t)
	assert.Regexp(t, "^ok.*launches", diagnose(t, 0, nil, "--device", "opencl:0")["opencl:0"])
}

func TestDoctorNamesPoCLsCacheWhenHomeCannotBeWritten(t *testing.T) {
	testrig.Config(t, testrig.PoCL)
	if os.Getenv("POCL_CACHE_DIR") != "" || cltest.HasChoice() {
		t.Skip("it needs PoCL with its usual cache")
	}
	output := devctl(t, []string{"HOME=/dev/null", "XDG_CACHE_HOME="}, "doctor").stdout
	assert.Contains(t, output, "set POCL_CACHE_DIR")
	assert.NotContains(t, output, "pocl-opencl-icd")
}

func TestDoctorFailsLLVMpipeForItsLoops(t *testing.T) {
	needOpenCL(t)
	d, _ := opencl.Load()
	at := slices.IndexFunc(d.Devices(), func(i backend.DeviceInfo) bool { return strings.HasPrefix(i.Name, "llvmpipe") })
	if at < 0 {
		t.Skip("Rusticl is not installed, or RUSTICL_ENABLE does not name llvmpipe")
	}
	name := fmt.Sprint("opencl:", at)
	assert.Regexp(t, "^failed: loop: .*made 65535", diagnose(t, 1, nil, "--device", name)[name])
}

func TestDoctorPassesTheGPU(t *testing.T) {
	if os.Getenv("GPUYARD_TEST_GPU") != "1" {
		t.Skip("GPUYARD_TEST_GPU is not 1")
	}
	assert.Regexp(t, "^ok.*launches", diagnose(t, 0, onCUDA)["cuda:0"])
}

func TestAFaultyCUDADriverFailsOnlyThoseWhoAskForIt(t *testing.T) {
	for name, c := range map[string]struct {
		double cudadouble.Options
		want   string
	}{
		"absent": {cudadouble.Options{Absent: true}, "libcuda.*; fix: install NVIDIA's driver"},
		"stub":   {cudadouble.Options{Stub: true}, "STUB_LIBRARY.*; fix: .*LD_LIBRARY_PATH"},
		"old":    {cudadouble.Options{Version: 11020}, "too old.*11.2; fix: install a driver for CUDA"},
		"hidden": {cudadouble.Options{Env: []string{"CUDA_VISIBLE_DEVICES="}}, "fix: .* is set but empty"},
	} {
		t.Run(name, func(t *testing.T) {
			if !onDouble(t, c.double) {
				return
			}
			assert.Regexp(t, "^failed: .*"+c.want, diagnose(t, exitFailure, onCUDA)["cuda"])
			checks := diagnose(t, 0, nil)
			assert.Regexp(t, "^remark: .*"+c.want, checks["cuda"])
			assert.Regexp(t, "^ok", checks["host:0"])

			o := devctl(t, onCUDA, "list").exits(t, exitFailure)
			assert.Regexp(t, `(?s)host:0 +no .*cuda +unavailable: `, o.stdout)
			assert.Contains(t, o.stderr, "was asked for")
		})
	}
}

func TestDoctorNeedsNVRTCOnlyForCUDADevices(t *testing.T) {
	if onDouble(t, cudadouble.Options{Missing: []string{"nvrtcCompileProgram"}}) {
		checks := diagnose(t, exitFailure, nil)
		assert.Regexp(t, "^failed: .*; fix: install NVRTC", checks["nvrtc"])
		assert.Regexp(t, "^failed: compile: ", checks["cuda:0"])
		assert.Regexp(t, "^remark", diagnose(t, 0, onHost)["nvrtc"])
	}
}

func TestADeviceHeldInExclusiveModeLeavesTheOthersUsable(t *testing.T) {
	if onDouble(t, cudadouble.Options{Devices: 2, Exclusive: []int{0}}) {
		checks := diagnose(t, exitFailure, nil)
		assert.Regexp(t, "^failed: open: .*; fix: .*EXCLUSIVE_PROCESS", checks["cuda:0"])
		assert.Regexp(t, "^ok.*launches", checks["cuda:1"])
		assert.Regexp(t, `cuda:0 +yes`, devctl(t, nil, "list").exits(t, 0).stdout, "list makes no context")
		o := devctl(t, nil, "info", "0").exits(t, exitFailure)
		assert.Regexp(t, `Exclusive mode +yes`, o.stdout)
		assert.Contains(t, o.stderr, "EXCLUSIVE_PROCESS")
	}
}

func TestDoctorNamesAConfigurationThatCannotWork(t *testing.T) {
	if !onDouble(t, cudadouble.Options{Devices: 2, Peers: cudadouble.PeersNone}) {
		return
	}
	for setting, want := range map[string][2]string{
		"GPUYARD_POOL_MAX=2GiB":   {"selection", "pool.max is 2 GiB and the device has 1 GiB; fix: change"},
		"GPUYARD_DEVICES=5":       {"selection", `nothing matches "5"`},
		"GPUYARD_COPY_ROUTE=peer": {"routes", "no peer access"},
		"GPUYARD_SPLIT=many":      {"config", "GPUYARD_SPLIT"},
	} {
		assert.Regexp(t, "^failed: .*"+want[1], diagnose(t, exitFailure, []string{setting})[want[0]])
	}
}

func TestDoctorNamesAnOpenCLDriverThatIsNotRegistered(t *testing.T) {
	needOpenCL(t)
	env := []string{"OCL_ICD_VENDORS=" + t.TempDir(), "OCL_ICD_FILENAMES="}
	assert.Regexp(t, "^failed: .*; fix: .*OCL_ICD_VENDORS.*installed but not registered",
		diagnose(t, exitFailure, slices.Concat(env, []string{"GPUYARD_BACKEND=opencl"}))["opencl"])
	assert.Regexp(t, "^remark", diagnose(t, 0, slices.Concat(env, onHost))["opencl"])
}
