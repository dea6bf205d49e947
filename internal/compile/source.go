// Package compile turns a kernel source into a loaded program on any backend. It picks the form of the source that
// the device takes, translates it if need be, keeps binaries on disk, and tells each kernel's parameters.
package compile

import "github.com/gpuyard/gpuyard/backend"

// OwnKernels is a reserved macro. Among a source's Defines it marks the kernels as gpuyard's own, which the macros and
// directories that a program has configured must not reach.
const OwnKernels = "gpuyard_own_kernels"

// Source is one program, in as many forms as its author has.
type Source struct {
	Name     string
	OpenCL   string
	CUDA     string
	PTX      string
	PTXs     map[string]string // by the oldest architecture that each runs on
	Cubins   map[string][]byte // by architecture, such as "sm_90"
	Go       map[string]backend.GoKernel
	Defines  map[string]string
	Include  []string
	FastMath bool

	Instances                  []string
	CUDAOptions, OpenCLOptions []string
}
