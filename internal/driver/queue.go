package driver

import (
	"errors"

	"github.com/gpuyard/gpuyard/backend"
)

// Queue is a backend's queue. Its caller makes one call at a time, except for Do and OpenGate.
type Queue struct {
	context *Context
	inner   backend.Queue
	adopted bool
}

func (c *Context) NewQueue(priority int) (*Queue, error) {
	inner, err := obtain(c, "NewQueue", func() (backend.Queue, error) { return c.inner.NewQueue(priority) })
	if err != nil {
		return nil, err
	}
	c.queues.Add(1)
	return &Queue{context: c, inner: inner}, nil
}

func (q *Queue) Launch(l *backend.Launch) error {
	if err := q.context.enter("Launch"); err != nil {
		return err
	}
	return q.inner.Launch(l)
}

func (q *Queue) Copy(dst, src backend.Ref, box backend.Box) error {
	return q.context.do("Copy", func() error { return q.inner.Copy(dst, src, box) })
}

func (q *Queue) Fill(dst backend.Ref, size int64, pattern []byte) error {
	return q.context.do("Fill", func() error { return q.inner.Fill(dst, size, pattern) })
}

func (q *Queue) Write(dst backend.Ref, src []byte) error {
	return q.context.do("Write", func() error { return q.inner.Write(dst, src) })
}

func (q *Queue) Read(dst []byte, src backend.Ref) error {
	return q.context.do("Read", func() error { return q.inner.Read(dst, src) })
}

func (q *Queue) Record(e backend.Event) error {
	return q.context.do("Record", func() error { return q.inner.Record(e) })
}

func (q *Queue) Wait(e backend.Event) error {
	return q.context.do("Wait", func() error { return q.inner.Wait(e) })
}

func (q *Queue) Gate() error             { return q.context.do("Gate", q.inner.Gate) }
func (q *Queue) OpenGate() error         { return q.context.always("OpenGate", q.inner.OpenGate) }
func (q *Queue) Time(t backend.Timer)    { q.inner.Time(t) }
func (q *Queue) TimeEnd(t backend.Timer) { q.inner.TimeEnd(t) }
func (q *Queue) BeginCapture() error     { return q.context.do("BeginCapture", q.inner.BeginCapture) }

func (q *Queue) EndCapture() (*Graph, error) {
	injected := q.context.enter("EndCapture")
	graph, err := q.inner.EndCapture()
	if err != nil {
		return nil, err
	}
	if injected != nil {
		return nil, errors.Join(injected, graph.Close())
	}
	return &Graph{q.context, graph}, nil
}

func (q *Queue) Replay(g *Graph) error {
	return q.context.do("Replay", func() error { return q.inner.Replay(g.inner) })
}

func (q *Queue) Do(f func(backend.Native) error) error {
	return q.context.do("Do", func() error { return q.inner.Do(f) })
}

func (q *Queue) Finish() error { return q.context.always("Finish", q.inner.Finish) }
func (q *Queue) Close() error  { return q.context.always("Queue.Close", q.inner.Close) }

// Graph is a backend's captured work.
type Graph struct {
	context *Context
	inner   backend.Graph
}

func (g *Graph) Close() error { return g.context.always("Graph.Close", g.inner.Close) }
