package driver

import (
	"github.com/gpuyard/gpuyard/backend"
)

// Queue is a backend's queue. Its caller makes one call at a time, except for Do and OpenGate.
type Queue struct {
	context  *Context
	inner    backend.Queue
	adopted  bool
	sharing  sharing
	commands uint64
}

func (c *Context) NewQueue(priority int) (*Queue, error) {
	inner, err := obtain(c, "NewQueue", func() (backend.Queue, error) { return c.inner.NewQueue(priority) })
	if err != nil {
		return nil, err
	}
	c.queues.Add(1)
	return &Queue{context: c, inner: inner, sharing: sharing{capturable: inner.Capturable()}}, nil
}

// Some commands take more places in a backlog than their own.
const (
	timerPlaces    = 2  // the events on either side, even where only the end is wanted
	wideFillPlaces = 20 // CUDA sets a pattern of over 32 bits word by word, and then doubles it
)

// Commands estimates how many places in the driver's backlog the queue has taken so far.
func (q *Queue) Commands() uint64 { return q.commands }

// enqueue makes a call that takes a place in the backlog.
func (q *Queue) enqueue(name string, call func() error) error {
	q.commands++
	return q.context.do(name, call)
}

func (q *Queue) Launch(l *backend.Launch) error {
	q.commands++
	if err := q.context.enter("Launch"); err != nil {
		return err
	}
	return q.inner.Launch(l)
}

func (q *Queue) Copy(dst, src backend.Ref, box backend.Box) error {
	return q.enqueue("Copy", func() error { return q.inner.Copy(dst, src, box) })
}

func (q *Queue) Fill(dst backend.Ref, size int64, pattern []byte) error {
	if len(pattern) > 4 {
		q.commands += wideFillPlaces
	}
	return q.enqueue("Fill", func() error { return q.inner.Fill(dst, size, pattern) })
}

func (q *Queue) Write(dst backend.Ref, src []byte) error {
	return q.context.do("Write", func() error { return q.inner.Write(dst, src) })
}

func (q *Queue) Read(dst []byte, src backend.Ref) error {
	return q.context.do("Read", func() error { return q.inner.Read(dst, src) })
}

// Record blocks if other code is capturing the queue, as [backend.Capturable.Record] says.
func (q *Queue) Record(e backend.Event) error {
	return q.enqueue("Record", func() error {
		if !q.sharing.mayBeCaptured() {
			if err := q.inner.Record(e); !q.sharing.mayBeCaptured() { // a Do may have begun meanwhile
				return err
			}
		}
		return q.sharing.capturable.Record(e)
	})
}

func (q *Queue) Wait(e backend.Event) error {
	return q.enqueue("Wait", func() error { return q.inner.Wait(e) })
}

func (q *Queue) Gate() error     { return q.enqueue("Gate", q.inner.Gate) }
func (q *Queue) OpenGate() error { return q.context.always("OpenGate", q.inner.OpenGate) }

func (q *Queue) Time(t backend.Timer) {
	q.commands += timerPlaces
	q.inner.Time(t)
}

func (q *Queue) TimeEnd(t backend.Timer) {
	q.commands += timerPlaces
	q.inner.TimeEnd(t)
}

func (q *Queue) Replay(g *Graph) error {
	return q.enqueue("Replay", func() error { return q.inner.Replay(g.inner) })
}

func (q *Queue) Do(f func(backend.Native) error) error {
	q.sharing.holders.Add(1)
	defer func() {
		if !q.Captured() { // a library that leaves a capture open has kept the handle
			q.sharing.holders.Add(-1)
		}
	}()
	return q.context.do("Do", func() error { return q.inner.Do(f) })
}

func (q *Queue) Finish() error { return q.context.always("Finish", q.inner.Finish) }

func (q *Queue) Close() error {
	q.sharing.end()
	return q.context.always("Queue.Close", q.inner.Close)
}
