//go:build cgo && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// prefixVariable names a folder where the library is installed already, as on a host without Go.
const prefixVariable = "GPUYARD_TEST_PREFIX"

const onDouble = "cuda-double"

var (
	withDrivers = []string{testrig.PoCL, onDouble, testrig.CUDA, testrig.OpenCLGPU}
	everywhere  = append([]string{testrig.Host}, withDrivers...)
)

// install builds the library once, by the manual's command, for this process and its children.
var install = sync.OnceValues(func() (prefix string, err error) {
	if prefix = os.Getenv(prefixVariable); prefix != "" {
		return filepath.Abs(prefix)
	}
	if prefix, err = filepath.Abs("../build/capi-test"); err != nil {
		return "", err
	}
	err = errors.Join(os.RemoveAll(prefix), os.Setenv(prefixVariable, prefix))
	if output, failure := exec.Command("make", "install", "PREFIX="+prefix).CombinedOutput(); failure != nil {
		err = fmt.Errorf("make: %w\n%s", failure, output)
	}
	return prefix, err
})

func TestMain(m *testing.M) { testrig.Main(m) }

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
			t.Skip(err)
		}
	}
}

func installed(t *testing.T) string {
	t.Helper()
	if os.Getenv(prefixVariable) == "" {
		slow.Test(t) // a shared library has every package compiled again, the standard library included
		need(t, "make")
	}
	prefix, err := install()
	require.NoError(t, err)
	return prefix
}

// command is a program that runs in an empty folder and sees no GPUYARD_* variables but these.
func command(t *testing.T, variables []string, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	c := exec.CommandContext(ctx, name, args...)
	c.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GPUYARD_") })
	c.Dir, c.Env = t.TempDir(), append(c.Env, variables...)
	return c
}

func output(t *testing.T, c *exec.Cmd) string {
	t.Helper()
	text, err := c.CombinedOutput()
	require.NoError(t, err, "%s\n%s", c, text)
	return string(text)
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	require.NoError(t, err)
	return path
}

// compileScenarios builds the C program that uses the library.
func compileScenarios(t *testing.T) string {
	t.Helper()
	prefix, program := installed(t), filepath.Join(t.TempDir(), "program")
	source := absolute(t, "testdata/scenarios.c")
	output(t, command(t, nil, "cc", "-Wall", "-Werror", source, "-o", program, "-I"+prefix+"/include",
		"-L"+prefix+"/lib", "-Xlinker", "-rpath="+prefix+"/lib", "-rdynamic", "-lgpuyard", "-ldl", "-pthread"))
	return program
}

// on runs f for each target, with the variables that select its two devices.
func on(t *testing.T, targets []string, f func(t *testing.T, variables []string)) {
	installed(t)
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			if target != onDouble {
				f(t, variablesFor(testrig.Config(t, target)))
			} else if cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
				f(t, []string{"GPUYARD_BACKEND=cuda"})
			}
		})
	}
}

func variablesFor(cfg config.Config) []string {
	variables := []string{"GPUYARD_BACKEND=" + cfg.Backend, fmt.Sprint("GPUYARD_SPLIT=", cfg.Split)}
	var devices []string
	for _, selector := range cfg.Devices.List {
		devices = append(devices, selector.String())
	}
	if devices != nil {
		variables = append(variables, "GPUYARD_DEVICES="+strings.Join(devices, ","))
	}
	return variables
}
