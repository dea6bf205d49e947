package config

import (
	_ "embed"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

//go:embed testdata/v1.yaml
var firstRelease string

func firstReleaseConfig() Config {
	return Config{
		Backend: BackendCUDA,
		Devices: Devices{List: []Selector{
			{Index: 1}, {Backend: BackendOpenCL}, {UUID: "8f3a1c2e"}, {PCI: "0000:3b:00.0"},
		}},
		Split: 2, Queues: []string{"compute", "Halo"}, Wait: WaitSleep, Debug: true,
		Pool:   Pool{Bytes(1610612736), Percent(80), GrowthSlabs, "alloc-{rank}-{device}.csv", true},
		Pinned: Pinned{Bytes(512e6), Bytes(2 << 30)},
		Host:   Host{4, Bytes(16 << 30)},
		Copy:   Copy{RouteStaged},
		Kernels: Kernels{
			"/scratch/Kernels", map[string]string{"BLOCK_X": "16", "real": "double"},
			[]string{"kernels", "/opt/include"},
		},
		Timeline: Timeline{"run-{pid}.json", 4096},
	}
}

func TestAFileFromTheFirstReleaseStillReadsAlike(t *testing.T) {
	path := filepath.Join(t.TempDir(), "no extension")
	require.NoError(t, os.WriteFile(path, []byte(firstRelease), 0o600))
	cfg, err := Load(path)
	require.NoError(t, err)
	assert.Equal(t, firstReleaseConfig(), cfg)
}

func TestHowAFileWasSavedMakesNoDifference(t *testing.T) {
	crlf := strings.ReplaceAll(firstRelease, "\n", "\r\n")
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(crlf)
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"byte-order mark":     "\ufeff" + firstRelease,
		"CRLF":                crlf,
		"CR":                  strings.ReplaceAll(firstRelease, "\n", "\r"),
		"UTF-16LE":            utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":            utf16(unicode.BigEndian, unicode.UseBOM),
		"unmarked UTF-16LE":   utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"unmarked UTF-16BE":   utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"no-break spaces":     strings.ReplaceAll(firstRelease, " ", "\u00a0"),
		"Latin-1 comment":     "# Gr\xf6\xdfe\n" + firstRelease,
		"tabs on blank lines": strings.ReplaceAll(firstRelease, "\n", "\n\t\n\t# note\n"),
		"document markers":    "---\n" + firstRelease + "...\n---\n",
		"no final line end":   strings.TrimSpace(firstRelease),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, firstReleaseConfig(), mustParse(t, text)) })
	}
}

func TestUntidyYAMLMeansWhatTheCleanFormDoes(t *testing.T) {
	const bothMax = "pool: {max: 1GiB}\npinned: {max: 1GiB}"
	for _, c := range [][2]string{
		{"", "{}"},
		{"# nothing\n", "{}"},
		{"pool:\npinned: {}\nhost: []\nbackend:\nqueues: ~", "{}"},
		{"Backend: OpenCL\nPOOL:\n  Growth: SLABS", "backend: opencl\npool: {growth: slabs}"},
		{"devices: Local-Rank", "devices: local-rank"},
		{"devices: [ALL]", "{}"},
		{"devices: 1", "devices: [1]"},
		{"devices: 0, cuda:1", "devices: [0, 'cuda:1']"},
		{"devices:\n- cuda: 1", "devices: ['cuda:1']"},
		{"devices: 0000:01:00.0", "devices: ['01:00.0']"},
		{"queues: Main", "queues: [Main]"},
		{"queues: [no, 1.50]", "queues: ['no', '1.50']"},
		{"split: '010'", "split: 10"},
		{"debug: Yes\npool: {sites: 1}", "debug: true\npool: {sites: true}"},
		{"kernels: {cache: false}", "kernels: {cache: 'off'}"},
		{"kernels: {cache: AUTO}\ntimeline: {file: off}", "{}"},
		{"kernels: {defines: [N=0x10, FAST]}", "kernels: {defines: {N: '0x10', FAST: '1'}}"},
		{"kernels:\n  defines:\n    FAST:", "kernels: {defines: {FAST: 1}}"},
		{"pool.max: 1GiB\npinned.max: 1GiB", bothMax},
		{"pool: {max: &m 1GiB}\npinned: {max: *m}", bothMax},
		{"pool: &p {max: 1GiB}\npinned: *p", bothMax},
		{"limits: &l {max: 1GiB}\npool: *l\npinned: {<<: *l}", bothMax},
		{"x-a: &a {MAX: 2GiB}\nx-b: &b {max: 1GiB}\npool: {<<: *a, max: 1GiB}\npinned: {<<: [*b, *a]}", bothMax},
		{"{\n\t\"pool\": {\"max\": 1073741824},\n\t\"pinned\": {\"max\": \"1GiB\"}\n}", bothMax},
	} {
		assert.Equal(t, mustParse(t, c[1]), mustParse(t, c[0]), c[0])
	}
	assert.Equal(t, Default(), mustParse(t, "{}"))
}

func TestMacrosThatDifferInCaseStayApart(t *testing.T) {
	cfg := mustParse(t, "kernels: {defines: {BLOCK_X: 1.50f, block_x: true, Empty: ''}}")
	assert.Equal(t, map[string]string{"BLOCK_X": "1.50f", "block_x": "true", "Empty": ""}, cfg.Kernels.Defines)
}

func TestATildeIsTheHomeDirectory(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	assert.Equal(t, filepath.Join(home, "cache"), mustParse(t, "kernels: {cache: ~/cache}").Kernels.Cache)
}

func TestAFileThatCannotBeReadIsAnError(t *testing.T) {
	_, err := Load(filepath.Join(t.TempDir(), "absent.yaml"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "absent.yaml")
	_, err = Load(t.TempDir())
	assert.Error(t, err)
}

func TestJSONHasTheFilesKeysWithBytesAsNumbers(t *testing.T) {
	data, err := json.Marshal(firstReleaseConfig())
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"backend": "cuda", "devices": [1, "opencl:0", "GPU-8f3a1c2e", "0000:3b:00.0"], "split": 2, "ranks_per_device": 0,
		"devices_per_rank": 0, "mpi": {"library": "", "timeout": 0},
		"queues": ["compute", "Halo"], "wait": "sleep", "debug": true,
		"pool": {"initial": 1610612736, "max": "80%", "growth": "slabs", "log": "alloc-{rank}-{device}.csv",
			"sites": true},
		"pinned": {"initial": 512000000, "max": 2147483648}, "host": {"devices": 4, "memory": 17179869184},
		"copy": {"route": "staged"},
		"kernels": {"cache": "/scratch/Kernels", "defines": {"BLOCK_X": "16", "real": "double"},
			"include": ["kernels", "/opt/include"]},
		"timeline": {"file": "run-{pid}.json", "spans": 4096}}`, string(data))
}

func TestAMarshalledConfigReadsBack(t *testing.T) {
	for _, cfg := range []Config{Default(), firstReleaseConfig(), mustParse(t, "devices: local-rank\nqueues: []")} {
		var fromJSON, fromYAML Config
		data, err := json.Marshal(cfg)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &fromJSON))
		assert.Equal(t, cfg, fromJSON)
		assert.Equal(t, cfg, mustParse(t, string(data)))

		data, err = yaml.Marshal(cfg)
		require.NoError(t, err)
		require.NoError(t, yaml.Unmarshal(data, &fromYAML))
		assert.Equal(t, cfg, fromYAML)
		assert.Equal(t, cfg, mustParse(t, string(data)))
	}
}

func FuzzAnAcceptedFileIsValidAndSurvivesMarshalling(f *testing.F) {
	f.Add(firstRelease)
	f.Add("x-a: &a {max: 2GiB}\npool: {<<: [*a], log: ~}\nkernels: {defines: [A=1, B]}\ndevices:\n- cuda: 1")
	for _, c := range mistakes {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := Parse([]byte(text))
		if err != nil {
			require.Regexp(t, "^config: ", err.Error())
			return
		}
		require.NoError(t, cfg.Validate())
		data, err := yaml.Marshal(cfg)
		require.NoError(t, err)
		require.Equal(t, cfg, mustParse(t, string(data)))
	})
}
