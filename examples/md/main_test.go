package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/examples/internal/exampletest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// The tests run their own binary as the example, since drivers read the environment once in a process.
const asExample = "MD_TEST_AS_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		main()
		return
	}
	m.Run()
}

// command has four planes of cells, which leaves some of a larger group's parts empty.
func command(t *testing.T, env ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	return exampletest.Command(t, slices.Concat(env, []string{asExample + "=1"}), self, "--size", "7", "--steps", "30")
}

// hash requires a run that conserved its energy, which is known for this lattice and temperature.
func hash(t *testing.T, o exampletest.Outcome) string {
	t.Helper()
	require.Zero(t, o.Status, o)
	require.Regexp(t, `(?s)energy of an atom: -4\.[12].*check passed`, o.Stdout)
	return regexp.MustCompile(`hash: \w+`).FindString(o.Stdout)
}

func TestAnyDevicesAndRanksGiveTheSameAtoms(t *testing.T) {
	want := hash(t, exampletest.Run(t, command(t, "GPUYARD_BACKEND=host", "GPUYARD_DEVICES=0")))
	assert.Equal(t, want, hash(t, exampletest.Run(t, command(t, "GPUYARD_BACKEND=host", "GPUYARD_SPLIT=2"))))
	exampletest.EachJob(t, func(t *testing.T, run func(*exec.Cmd) exampletest.Outcome) {
		assert.Equal(t, want, hash(t, run(command(t, "GPUYARD_DEBUG=true"))))
	})
}

func TestOpenCLDevicesGiveTheSameAtoms(t *testing.T) {
	slow.Test(t)
	exampletest.NeedPoCL(t)
	on := func(more string) string {
		return hash(t, exampletest.Run(t, command(t, append(slices.Clone(exampletest.TwoPoCLDevices), more)...)))
	}
	assert.Equal(t, on("GPUYARD_DEVICES=0"), on("GPUYARD_DEBUG=true"))
}
