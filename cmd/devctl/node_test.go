package main

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

//go:embed testdata/nvml_double.c
var nvmlDouble string

// withNVMLDouble builds the double with a macro defined, and gives the variable that makes devctl find it.
func withNVMLDouble(t *testing.T, macro string) []string {
	source := tempFile(t, "nvml.c", nvmlDouble)
	library := filepath.Join(filepath.Dir(source), "libnvidia-ml.so.1")
	out, err := exec.Command("cc", "-shared", "-fPIC", "-D"+macro, "-o", library, source).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return []string{"LD_LIBRARY_PATH=" + filepath.Dir(source) + ":" + os.Getenv("LD_LIBRARY_PATH")}
}

func TestListMarksWhatTheConfigurationSelects(t *testing.T) {
	job := tempFile(t, "job.yaml", "backend: host\ndevices: [2]\nhost:\n  devices: 3\n")
	for _, o := range []outcome{
		devctl(t, []string{"GPUYARD_CONFIG=" + job}, "list", "--json"),
		devctl(t, []string{"GPUYARD_CONFIG=overridden"}, "list", "--json", "--config", job),
	} {
		devices := objects(decoded[object](t, o.exits(t, 0))["devices"])
		selected := slices.DeleteFunc(slices.Clone(devices), func(d object) bool { return d["selected"] == false })
		require.Len(t, selected, 1)
		assert.Subset(t, selected[0], object{"backend": "host", "name": "Host CPU 2", "selected": true})
		assert.GreaterOrEqual(t, len(devices), 3)
	}
	assert.Contains(t, devctl(t, []string{"GPUYARD_CONFIG=gone.yaml"}, "list").exits(t, 1).stderr, "GPUYARD_CONFIG")
}

func TestInfoDescribesADeviceThatTheJobDoesNotSelect(t *testing.T) {
	job := []string{"GPUYARD_BACKEND=cuda", "GPUYARD_POOL_INITIAL=70GiB"}
	info := decoded[object](t, devctl(t, job, "info", "host:1", "--json").exits(t, 0))
	assert.Subset(t, info, object{"name": "Host CPU 1", "memory_bytes": float64(4 << 30), "max_group_items": 1024.0})
	assert.Subset(t, info["context"], object{"available_bytes": float64(4 << 30), "device_bytes": nil})
	assert.Contains(t, devctl(t, nil, "info", "host:9").exits(t, exitFailure).stderr, "nothing matches")
}

func TestNVMLTellsOfOtherUsers(t *testing.T) {
	if !onDouble(t, cudadouble.Options{Devices: 2}) {
		return
	}
	env := withNVMLDouble(t, "WHOLE")
	info := decoded[object](t, devctl(t, env, "info", "GPU-00000001", "--json").exits(t, 0))
	assert.Equal(t, object{"utilisation_percent": 42.0, "used_bytes": float64(5 << 20), "processes": []any{
		object{"pid": 5000001.0, "name": "job\x1b[2J", "memory_bytes": float64(1 << 20)},
		object{"pid": 5000002.0, "name": "job\x1b[2J", "memory_bytes": nil},
	}}, info["load"])
	assert.Subset(t, info["context"], object{"device_bytes": float64(5 << 20)})
	assert.Regexp(t, `Process 5000001 +job\\x1b\[2J, 1 MiB`, devctl(t, env, "info", "0").exits(t, 0).stdout)

	checks := diagnose(t, 0, env)
	assert.Regexp(t, "^ok: driver version 580.1", checks["nvml"])
	assert.Regexp(t, "^remark: .*5000001.*5000002", checks["cuda:0 users"])
	assert.NotContains(t, checks, "cuda:1 users")
}

func TestAnOldNVMLOnlyTellsLess(t *testing.T) {
	if !onDouble(t, cudadouble.Options{Devices: 2}) {
		return
	}
	for macro, want := range map[string]string{"OLD": "^ok: driver version unknown", "EMPTY": "^remark: .*too old"} {
		env := withNVMLDouble(t, macro)
		assert.Regexp(t, want, diagnose(t, 0, env)["nvml"])
		assert.Equal(t, object{"utilisation_percent": nil, "used_bytes": nil, "processes": nil},
			decoded[object](t, devctl(t, env, "info", "0", "--json").exits(t, 0))["load"])
	}
}

func TestTopoGivesEachPairsRoute(t *testing.T) {
	env := append([]string{"GPUYARD_SPLIT=2"}, onHost...)
	pairs := objects(decoded[object](t, devctl(t, env, "topo", "--json").exits(t, 0))["pairs"])
	require.Len(t, pairs, 12)
	assert.Equal(t, object{"from": 0.0, "to": 1.0, "pci_shares": "card", "route": "local", "bytes_per_second": nil},
		pairs[0])
	assert.Subset(t, pairs[1], object{"from": 0.0, "to": 2.0, "route": "peer"})
}

func TestTopoShowsThatPeersWhichLoseDataAreStaged(t *testing.T) {
	if onDouble(t, cudadouble.Options{Devices: 2, Memory: 64 << 20, Peers: cudadouble.PeersDrop}) {
		o := devctl(t, nil, "topo", "--measure").exits(t, 0)
		assert.Regexp(t, `(?s)cuda:1 .*0000:02:00.0 .*[MG]B/s.* 1 +0 .* staged .*[MG]B/s`, o.stdout)
		assert.Contains(t, o.stderr, "lose data")
	}
}

func TestTopoMeasuresEveryWay(t *testing.T) {
	topology := decoded[object](t, devctl(t, onHost, "topo", "--measure", "--json").exits(t, 0))
	for _, d := range objects(topology["devices"]) {
		assert.Positive(t, d["upload_bytes_per_second"])
		assert.Positive(t, d["download_bytes_per_second"])
	}
	require.Len(t, topology["pairs"], 2)
	assert.Positive(t, objects(topology["pairs"])[1]["bytes_per_second"])
}

func TestBenchComparesWhatFitsAndNamesWhatDoesNot(t *testing.T) {
	if !onDouble(t, cudadouble.Options{Devices: 2, Memory: 16 << 20}) {
		return
	}
	o := devctl(t, nil, "bench", "--sizes", "1MiB,32MiB", "--time", "2ms", "--json").exits(t, 0)
	rows := objects(decoded[object](t, o)["results"])
	require.Len(t, rows, 6)
	assert.Subset(t, rows[5], object{"device": "cuda:1", "memory": "pinned", "size_bytes": float64(32 << 20)})
	for _, row := range rows {
		assert.InEpsilon(t, row["raw_ns_per_pair"].(float64)/row["pooled_ns_per_pair"].(float64), row["ratio"], 1e-9)
	}
	assert.Contains(t, o.stderr, "skipped 32 MiB of device memory on cuda:0: out of device memory")
	assert.Contains(t, devctl(t, nil, "bench", "--sizes", "1000TiB").exits(t, exitFailure).stderr, "no size fits")
}
