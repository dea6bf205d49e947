package driver

import "github.com/gpuyard/gpuyard/backend"

// Graph is a backend's graph.
type Graph struct {
	context *Context
	inner   backend.Graph
}

// Node is a node for this context's device, to be given to NewGraph.
func (c *Context) Node(command backend.Command, after []int) backend.Node {
	return backend.Node{Command: command, Context: c.inner, After: after}
}

func (c *Context) NewGraph(nodes []backend.Node) (*Graph, error) {
	inner, err := obtain(c, "NewGraph", func() (backend.Graph, error) { return c.inner.NewGraph(nodes) })
	if err != nil {
		return nil, err
	}
	return &Graph{c, inner}, nil
}

func (g *Graph) Update(node int, c *backend.Command) error {
	return g.context.do("Graph.Update", func() error { return g.inner.Update(node, c) })
}

func (g *Graph) Close() error { return g.context.always("Graph.Close", g.inner.Close) }

func (q *Queue) Intercept(f func(backend.Native) error, into *backend.Intercepted) error {
	*into = backend.Intercepted{}
	return q.context.do("Intercept", func() error { return q.inner.Intercept(f, into) })
}

func (q *Queue) RunForeign(w backend.ForeignWork) error {
	return q.enqueue("RunForeign", func() error { return q.inner.RunForeign(w) })
}

func (c *Context) ReleaseForeign(w backend.ForeignWork) error {
	return c.always("ReleaseForeign", func() error { return c.inner.ReleaseForeign(w) })
}
