//go:build cgo && unix

package opencl

// NVIDIA's binary is PTX, which its driver assembles again at every load unless its own cache has the result. That is
// nearly half of a compilation. The driver also loads a cubin, and the ptxas of its own release makes the same code as
// it does. So where its cache may not be there for the next process, a binary holds the cubin.

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// assemblerOptions gives those of a build's options that act on NVIDIA's PTX, and that a load must therefore repeat.
func assemblerOptions(options []string) []string {
	return slices.DeleteFunc(slices.Clone(options), func(option string) bool {
		return !strings.HasPrefix(option, "-cl-nv-")
	})
}

// driverKeepsCubins reports whether the driver's cache is in its usual place. One that was moved is often a job's own.
func driverKeepsCubins() bool {
	_, err := os.Stat(filepath.Join(os.Getenv("HOME"), ".nv", "ComputeCache"))
	return err == nil && os.Getenv("CUDA_CACHE_PATH") == "" && cmp.Or(os.Getenv("CUDA_CACHE_DISABLE"), "0") == "0"
}

var (
	cudaRelease = regexp.MustCompile(`CUDA (\d+\.\d+)`)
	ptxTarget   = regexp.MustCompile(`(?m)^\.target (sm_\w+)`)
)

// findAssembler gives a ptxas of the release that the platform's version names, or else nothing.
func findAssembler(platformVersion string) string {
	release := cudaRelease.FindStringSubmatch(platformVersion)
	if release == nil {
		return ""
	}
	toolkit := cmp.Or(os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda")
	for _, ptxas := range []string{filepath.Join(toolkit, "bin", "ptxas"), "ptxas"} {
		told, err := exec.Command(ptxas, "--version").Output()
		if err == nil && bytes.Contains(told, []byte("release "+release[1]+",")) {
			return ptxas
		}
	}
	return ""
}

// assemble gives nil if it cannot make the cubin that the driver would. The PTX then serves, more slowly.
func assemble(ptx []byte, options []string, platformVersion string) []byte {
	target := ptxTarget.FindSubmatch(ptx)
	if target == nil {
		return nil
	}
	arguments := []string{"--gpu-name", string(target[1])}
	for _, option := range options {
		registers, known := strings.CutPrefix(option, "-cl-nv-maxrregcount=")
		if !known {
			return nil
		}
		arguments = append(arguments, "--maxrregcount", registers)
	}
	ptxas := findAssembler(platformVersion)
	if ptxas == "" {
		return nil
	}
	folder, err := os.MkdirTemp("", "gpuyard-ptxas-")
	if err != nil {
		return nil
	}
	defer func() { _ = os.RemoveAll(folder) }() // a stray temporary file is no reason to fail a build
	in, out := filepath.Join(folder, "program.ptx"), filepath.Join(folder, "program.cubin")
	if os.WriteFile(in, bytes.TrimRight(ptx, "\x00"), 0o600) != nil ||
		exec.Command(ptxas, append(arguments, "--output-file", out, in)...).Run() != nil {
		return nil
	}
	cubin, err := os.ReadFile(out)
	if err != nil {
		return nil
	}
	return cubin
}

// preferCubin gives the cubin for the program's PTX if that is worth making and the driver takes it, else the PTX.
func (p *program) preferCubin(ptx []byte) []byte {
	if driverKeepsCubins() {
		return ptx
	}
	if cubin := assemble(ptx, p.options, p.context.device.platform.version); cubin != nil {
		if loaded, err := p.context.Load(cubin); err == nil && loaded.Close() == nil {
			return cubin
		}
	}
	return ptx
}
