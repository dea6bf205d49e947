package host

import "github.com/gpuyard/gpuyard/backend"

// This file refuses what the contract has and host devices lack.

var (
	errNoGraphs  = refusal("make or replay a graph", "host devices have no graphs")
	errNoHandles = refusal("take a handle", "the host backend takes no handles from other libraries")
)

func (c *context) AdoptQueue(uintptr) (backend.Queue, error) { return nil, errNoHandles }

func (c *context) Import(uintptr, int64) (backend.Ref, func(), error) {
	return backend.Ref{}, nil, errNoHandles
}

func (c *context) IsCurrent() bool { return false }

func (q *queue) Capturable() backend.Capturable { return nil }

func (q *queue) Detach() error { return errNoHandles }

func (c *context) Alias(*backend.Memory, int64, *backend.Memory, int64, int64) error {
	return refusal("map a chunk again", "host devices map each chunk once")
}

func (q *queue) Replay(backend.Graph) error { return q.refuse(errNoGraphs) }

func (c *context) NewGraph([]backend.Node) (backend.Graph, error) { return nil, errNoGraphs }

func (p *program) Symbol(string) string { return "" }

func (p *program) Variable(string) (uintptr, int64, error) { return 0, 0, backend.ErrNotFound }

func (p *program) Resident(backend.Kernel, int, int64) (int, error) {
	return 0, refusal("launch cooperatively", "host devices do not promise to run groups at once")
}

func (p *program) TranslatedKernel(string, backend.Translated) (backend.Kernel, error) {
	return nil, refusal("find a kernel", "host devices run no translations")
}

func (q *queue) Intercept(func(backend.Native) error, *backend.Intercepted) error { return errNoGraphs }

func (q *queue) RunForeign(backend.ForeignWork) error { return errNoGraphs }

func (c *context) ReleaseForeign(backend.ForeignWork) error { return errNoGraphs }
