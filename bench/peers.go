package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

//go:embed peers
var peerSources embed.FS

const (
	peerRaw        = "cuMemAlloc"
	peerPinned     = "cuMemHostAlloc"
	peerAsync      = "cuMemAllocAsync"
	peerTorch      = "torch"
	peerExpandable = "torch-expandable"

	// These follow the name of a backend.
	baselineSuffix = "-C"
	twinSuffix     = "-unrecorded"

	compileTimeout = 2 * time.Minute
)

// peerCommands compiles nothing until a command's program is asked for.
func peerCommands(work string) map[string]command {
	program := func(name string, flags func() ([]string, error)) func() (string, error) {
		return sync.OnceValues(func() (string, error) { return compilePeer(work, name, flags) })
	}
	driver, torch := program("driver_pools", cudaFlags), program("torch_pool", torchFlags)
	cub := program("cub", cubFlags)
	const setting = "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:"
	return map[string]command{
		peerRaw:        {program: driver, args: []string{peerRaw}},
		peerPinned:     {program: driver, args: []string{peerPinned}},
		peerAsync:      {program: driver, args: []string{peerAsync}},
		peerTorch:      {program: torch, env: []string{setting + "False"}},
		peerExpandable: {program: torch, env: []string{setting + "True"}},
		peerMPI:        {program: program("cuda_mpi", mpiFlags), onTwoRanks: true},
		peerCUB:        {program: cub},
		peerResizing:   {program: cub},
		peerGraph:      {program: program("cuda_graph", cudaFlags)},

		config.BackendCUDA + baselineSuffix:   {program: program("cuda_data", cudaFlags)},
		config.BackendOpenCL + baselineSuffix: {program: program("opencl_data", openCLFlags)},
	}
}

// compilePeer keeps the program under a name that changes with the sources and the flags.
func compilePeer(work, name string, findFlags func() ([]string, error)) (_ string, err error) {
	flags, err := findFlags()
	if err != nil {
		return "", err
	}
	tool, source := cmp.Or(os.Getenv("CXX"), "g++"), []string{"-pthread", "peers/" + name + ".cpp"}
	if _, err := fs.Stat(peerSources, "peers/"+name+".cu"); err == nil {
		tool, source = "nvcc", []string{"peers/" + name + ".cu"}
	}
	args := slices.Concat([]string{"-O2", "-std=c++17", "-o", name}, source, flags)
	program := filepath.Join(work, fmt.Sprintf("%s-%.8x", name, sourceDigest(args)))
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	dir, err := os.MkdirTemp(work, name)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err = os.CopyFS(dir, peerSources); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), compileTimeout)
	defer cancel()
	compiler := exec.CommandContext(ctx, tool, args...)
	compiler.Dir = dir
	if output, err := compiler.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compiling %s: %w\n%s", name, err, excerpt(string(output)))
	}
	return program, os.Rename(filepath.Join(dir, name), program)
}

func sourceDigest(args []string) []byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", args)
	files, _ := fs.Glob(peerSources, "peers/*")
	for _, file := range files {
		text, _ := peerSources.ReadFile(file)
		hash.Write(text)
	}
	return hash.Sum(nil)
}

// toolkit finds the folder that has CUDA's include and lib folders.
func toolkit() (string, error) {
	roots := []string{os.Getenv("CUDA_HOME")}
	if nvcc, err := exec.LookPath("nvcc"); err == nil {
		if nvcc, err = filepath.EvalSymlinks(nvcc); err == nil {
			roots = append(roots, filepath.Dir(filepath.Dir(nvcc)))
		}
	}
	target := map[string]string{"amd64": "x86_64-linux", "arm64": "sbsa-linux"}[runtime.GOARCH]
	for _, root := range append(roots, "/usr/local/cuda") {
		for _, dir := range []string{root, filepath.Join(root, "targets", target)} {
			if _, err := os.Stat(filepath.Join(dir, "include", "cuda.h")); root != "" && err == nil {
				return filepath.Abs(dir)
			}
		}
	}
	return "", errors.New("no cuda.h: put nvcc on the PATH, or set CUDA_HOME")
}

func libraryPath(dir string) []string {
	return []string{"-L" + dir, "-Xlinker", "-rpath", "-Xlinker", dir}
}

func openCLFlags() ([]string, error) { return []string{"-ldl"}, nil }

func cubFlags() ([]string, error) { return []string{"-arch=native"}, nil }

func cudaFlags() ([]string, error) {
	root, err := toolkit()
	flags := []string{"-I" + filepath.Join(root, "include")}
	for _, lib := range []string{"lib64", "lib"} {
		flags = append(flags, libraryPath(filepath.Join(root, lib))...)
		flags = append(flags, "-L"+filepath.Join(root, lib, "stubs"))
	}
	return append(flags, "-lcuda", "-ldl"), err
}

// torchFlags finds PyTorch without importing it, which takes seconds.
func torchFlags() ([]string, error) {
	const locate = "from importlib.util import find_spec; print(find_spec('torch').submodule_search_locations[0])"
	output, err := exec.Command("python3", "-c", locate).Output()
	if err != nil {
		return nil, fmt.Errorf("python3 does not find PyTorch: %w", err)
	}
	root := strings.TrimSpace(string(output))
	cuda, err := cudaFlags()
	return slices.Concat([]string{"-I" + filepath.Join(root, "include")}, libraryPath(filepath.Join(root, "lib")), cuda,
		[]string{"-lc10_cuda", "-lc10", "-lcudart"}), err
}
