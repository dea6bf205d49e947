//go:build !cgo || !linux

package cuda

import (
	"errors"
	"runtime"

	"github.com/gpuyard/gpuyard/backend"
)

// Load fails with an error that matches backend.ErrUnavailable: this build cannot load the driver.
func Load() (backend.Driver, error) { return nil, unsupported("loading the driver") }

// CompilerVersion fails with an error that matches backend.ErrUnavailable: this build cannot load NVRTC.
func CompilerVersion() (string, error) { return "", unsupported("loading NVRTC") }

func unsupported(doing string) error {
	e := &backend.Error{
		Backend: backend.CUDA, Call: doing, Class: backend.ErrUnavailable,
		Cause: "this program was built without cgo (CGO_ENABLED=0)", Hint: "build it with CGO_ENABLED=1 and a C compiler",
	}
	if runtime.GOOS != "linux" {
		e.Cause, e.Hint = "this backend does not run on "+runtime.GOOS, "use Linux, or another backend"
		e.Class = errors.Join(backend.ErrUnavailable, backend.ErrNotFound)
	}
	return e
}
