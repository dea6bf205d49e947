//go:build !cgo || !unix

package opencl

import (
	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

// Load reports that this build cannot use OpenCL. Its error matches backend.ErrUnavailable.
func Load() (backend.Driver, error) {
	return nil, &backend.Error{
		Backend: backend.OpenCL,
		Call:    "load the library",
		Cause:   dl.ErrUnsupported.Error(),
		Hint:    "build on Linux with CGO_ENABLED=1 and a C compiler",
		Class:   backend.ErrUnavailable,
	}
}
