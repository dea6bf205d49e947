package config

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var mistakes = []struct {
	text string
	line int
	want string
}{
	{"split: 1\npool:\n  max_szie: 1GiB", 3, `unknown key "max_szie" in pool; did you mean "max"?`},
	{"\r\n# note\r\nbakcend: cuda", 3, `did you mean "backend"?`},
	{"pool_max: 1GiB", 1, `did you mean "pool.max"?`},
	{"pool:\nmax: 1GiB", 2, "it belongs under pool or under pinned"},
	{"pool:\n  split: 2", 2, "it belongs at the top level"},
	{"pool:\n  size: 1GiB", 2, "use one of initial, max, growth, log, sites"},
	{"pol: &p {max: 1GiB}\npinned: *p", 1, `did you mean "pool"?`},
	{"limits: &unused {max: 1GiB}", 1, `unknown key "limits"`},
	{"pool: {<<: 1}", 1, `unknown key "<<"`},
	{"split: 1\nSplit: 2", 2, "duplicate key split, first set on line 1"},
	{"pool:\n  max: 1GiB\npool:\n  initial: 0", 3, "duplicate key pool"},
	{"pool:\n  max: 1GiB\npool.max: 2GiB", 3, "duplicate key pool.max"},
	{"kernels:\n  defines:\n    N: 1\n    N: 2", 4, `duplicate macro "N"`},
	{"split: 1\npool:\n\tmax: 1GiB", 3, "use spaces"},
	{"pool:\n  max: 1GiB\n\tinitial: 0", 3, "use spaces"},
	{"pool:\n  max: 1GiB\n  \tinitial: 0", 3, "use spaces"},
	{"\tsplit: 1", 1, "use spaces"},
	{"backend:cuda", 1, "a colon and a space"},
	{"backend = cuda\nsplit: 1", 1, "a colon and a space"},
	{"split: 1\nbackend:cuda\nwait: spin", 2, "a colon and a space"},
	{"pool:\n  max:1GiB", 2, "a colon and a space"},
	{"pool: 1GiB", 1, "pool must hold keys (initial, max"},
	{"- backend: cuda", 1, "the file must hold keys"},
	{"split: 1\npool: *limits", 2, "define the anchor"},
	{"```yaml\nsplit: 1\n```", 1, "remove the lines of backticks"},
	{"split: 1\ntimeline:\n  file: {rank}.json", 3, "in quotes"},
	{"split: 1\nqueues: [a, b\nwait: spin", 2, "brackets"},
	{"split: 1\npool:\n    max: 1GiB\n    initial: 0\n  growth: auto\nwait: spin", 5, "indentation"},
	{"split: 1\npool:\n  max: 1GiB\n    initial: 0\nwait: spin", 4, "indentation"},
	{"queues: [a,\n  b]\nsplit: 1\ndevices: [0,\n  cuda:1\nwait: spin", 5, "brackets"},
	{"split: 1\n---\nsplit: 2", 3, "second document"},
	{"split: 1\nqueues: [gr\xf6\xdfe]", 2, "save the file as UTF-8"},
	{"pool:\n  max: 1,5GiB", 2, `did you mean "1.5GiB"?`},
	{"pool: {max: 1,5GiB}", 1, "write 1.5GiB"},
	{"pool:\n  max: -1", 2, "negative"},
	{"pool:\n  max: 120%", 2, "0% to 100%"},
	{"pool:\n  max: 0", 2, "write 100%"},
	{"pool:\n  max: 90", 2, "add a unit"},
	{"pool:\n  max: [1GiB]", 2, "give one value"},
	{"pool:\n  max: 1GiB\n  initial: 2GiB", 3, "pool.initial, 2GiB, is above pool.max, 1GiB; lower"},
	{"pinned:\n  initial: 30%", 2, "above pinned.max, 25%"},
	{"backend: host\npool:\n  initial: 5GiB", 3, "above host.memory, 4GiB"},
	{"backend: host\npool:\n  initial: 3GiB\n  max: 50%", 3, "above pool.max, 50%"},
	{"host:\n  memory: 50%", 2, "give bytes"},
	{"backend: cdua", 1, `did you mean "cuda"?`},
	{"copy:\n  route: direct", 2, "use one of auto, peer, staged"},
	{"debug: maybe", 1, "true or false"},
	{"split: 1.5", 1, "whole number"},
	{"split: 0", 1, "use 1 to 64"},
	{"split: 65", 1, "use 1 to 64"},
	{"split: 99999999999999999999", 1, "out of range"},
	{"devices: local_rank", 1, `did you mean "local-rank"?`},
	{"devices: []", 1, "write all"},
	{"devices: [0, all]", 1, "write it alone"},
	{"devices: [0, 0]", 1, "set split"},
	{"devices:\n  - 0\n  - first", 3, "write an index"},
	{"queues: [a, a]", 1, "listed twice"},
	{"queues:\n  - a\n  -", 3, "an entry is empty"},
	{`queues: ["a\e[2J"]`, 1, "not text"},
	{"pool:\n  log: true", 2, "name of the file"},
	{"pool:\n  log: a-{rnak}.csv", 2, `did you mean "{rank}"?`},
	{"pool: {log: out}\ntimeline: {file: ./out}", 2, "the same file"},
	{"kernels:\n  cache: $HOME/cache", 2, "not expanded"},
	{"kernels:\n  defines:\n    BLOCK-X: 1", 3, "not a macro's name"},
	{"kernels:\n  defines:\n    N: \"1\\n#error\"", 3, "line break"},
	{"kernels:\n  defines:\n    N: 1\\", 3, "backslash"},
}

func TestEachMistakeGetsItsFileItsLineAndASuggestion(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node.yaml")
	for _, c := range mistakes {
		require.NoError(t, os.WriteFile(path, []byte(c.text), 0o600))
		_, err := Load(path)
		assert.ErrorContains(t, err, fmt.Sprintf("config: %s:%d: ", path, c.line), c.text)
		assert.ErrorContains(t, err, c.want, c.text)
	}
}

func TestSeveralMistakesAreReportedTogether(t *testing.T) {
	_, err := Parse([]byte("bakend: cuda\nsplit: two\nwait: nap"))
	assert.Regexp(t, `^config: line 1: .*\nconfig: line 2: .*\nconfig: line 3: .*$`, err)
}

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestFilesPastALimitGetAShortRefusal(t *testing.T) {
	for name, c := range map[string][2]string{
		"size":         {strings.Repeat("#", MaxFileBytes+1), "limit of 1MiB"},
		"nesting":      {"x-a: " + strings.Repeat("[", MaxNesting) + strings.Repeat("]", MaxNesting), "limit of 16"},
		"vast nesting": {strings.Repeat("[", 20_000), "limit of 16"},
		"alias cycle":  {"pool: &p {<<: *p}", "limit of 16"},
		"alias growth": {
			"x-0: &a0 x\n" + numbered("x-%[2]d: &a%[2]d ["+strings.Repeat("*a%[1]d,", 20)+"]\n", 12), "limit of 100000",
		},
		"alias of long text": {
			"x-a: &a " + strings.Repeat("a,", 5000) + "\npool:\n" + strings.Repeat("  <<: *a\n", 5000), "limit of 1MiB",
		},
		"queues":       {"queues:\n" + numbered("- q%[1]d\n", MaxQueues+1), "the limit is 1024"},
		"devices":      {"devices:\n" + numbered("- %[1]d\n", maxListLength+1), "the limit is 1024"},
		"long name":    {"queues: " + strings.Repeat("q", 10_000), "the limit is 256"},
		"long size":    {"pool.max: " + strings.Repeat("9", 10_000), "the limit is 64"},
		"unknown keys": {numbered("key%d: %d\n", 5000), "further problems are not shown"},
	} {
		_, err := Parse([]byte(c[0]))
		require.ErrorContains(t, err, c[1], name)
		assert.Less(t, len(err.Error()), 2000, name)
	}
}

func TestValuesAtALimitAreAccepted(t *testing.T) {
	cfg := mustParse(t, "split: 64\npool: {initial: 1GiB, max: 1GiB}\nqueues:\n"+numbered("- q%[1]d\n", MaxQueues))
	assert.Len(t, cfg.Queues, MaxQueues)
	assert.Equal(t, MaxSplit, cfg.Split)
}

func TestValidateCatchesWhatOnlyAProgramCanSet(t *testing.T) {
	require.NoError(t, Default().Validate())
	selecting := func(s Selector) func(*Config) { return func(c *Config) { c.Devices.List = []Selector{s} } }
	for want, change := range map[string]func(*Config){
		"start from config.Default()": func(c *Config) { *c = Config{} },
		`did you mean "cuda"?`:        func(c *Config) { c.Backend = "CUDA" },
		"-1B is negative":             func(c *Config) { c.Pool.Initial = Bytes(-1) },
		"pool.max: NaN%":              func(c *Config) { c.Pool.Max = Percent(math.NaN()) },
		"is above pool.max":           func(c *Config) { c.Pool.Initial = Percent(95) },
		"kernels.cache":               func(c *Config) { c.Kernels.Cache = "" },
		"kernels.defines":             func(c *Config) { c.Kernels.Defines["A B"] = "1" },
		"both LocalRank and List":     func(c *Config) { c.Devices = Devices{true, []Selector{{}}} },
		"outside 0 to":                selecting(Selector{Index: -1}),
		"not a backend":               selecting(Selector{Backend: BackendAuto}),
		"make it with ParseSelector":  selecting(Selector{UUID: "GPU-8F3A"}),
		"has a PCI address too":       selecting(Selector{UUID: "8f3a", PCI: "0000:3b:00.0"}),
	} {
		cfg := Default()
		change(&cfg)
		assert.ErrorContains(t, cfg.Validate(), want)
	}
}
