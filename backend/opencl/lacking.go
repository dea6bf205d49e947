//go:build cgo && unix

package opencl

import "github.com/gpuyard/gpuyard/backend"

// This file refuses what the contract has and OpenCL devices lack.

var errNoGraphs = refusal("make or replay a graph", "OpenCL devices have no graphs")

func (c *context) PageSize() int64 { return 0 }

func (c *context) Alias(*backend.Memory, int64, *backend.Memory, int64, int64) error {
	return noPages("map")
}

func (q *queue) Replay(backend.Graph) error {
	q.nextTimer = 0
	return errNoGraphs
}

func (c *context) NewGraph([]backend.Node) (backend.Graph, error) { return nil, errNoGraphs }

func (p *program) Symbol(string) string { return "" }

func (p *program) Variable(string) (uintptr, int64, error) { return 0, 0, backend.ErrNotFound }

func (p *program) Resident(backend.Kernel, int, int64) (int, error) {
	return 0, refusal("launch cooperatively", "OpenCL devices do not promise to run groups at once")
}

func (p *program) TranslatedKernel(string, backend.Translated) (backend.Kernel, error) {
	return nil, refusal("find a kernel", "OpenCL devices run no translations")
}

func (q *queue) Intercept(func(backend.Native) error, *backend.Intercepted) error { return errNoGraphs }

func (q *queue) RunForeign(backend.ForeignWork) error { return errNoGraphs }

func (c *context) ReleaseForeign(backend.ForeignWork) error { return errNoGraphs }
