package driver

import (
	"errors"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// adopting calls f on a context that takes other libraries' handles. A handle that it refuses is an invalid argument.
func (c *Context) adopting(name string, f func(backend.Adopter) error) error {
	adopter, ok := c.inner.(backend.Adopter)
	if !ok {
		return errclass.Invalidf("the %s backend takes no handles from other libraries", c.info.Backend)
	}
	err := c.do(name, func() error { return f(adopter) })
	if errors.Is(err, backend.ErrRefused) {
		return errclass.Invalidf("%v", err)
	}
	return err
}

func (c *Context) AdoptQueue(native uintptr) (*Queue, error) {
	q := &Queue{context: c, adopted: true}
	return q, c.adopting("AdoptQueue", func(a backend.Adopter) (err error) {
		q.inner, err = a.AdoptQueue(native)
		return err
	})
}

func (c *Context) Import(native uintptr, size int64) (start backend.Ref, release func(), err error) {
	err = c.adopting("Import", func(a backend.Adopter) (err error) {
		start, release, err = a.Import(native, size)
		return err
	})
	return start, release, err
}

// Adopted reports whether the queue is from AdoptQueue, and so may hold work that gpuyard has not seen.
func (q *Queue) Adopted() bool { return q.adopted }

// workNoter is a backend's queue that must hear of foreign work before a handle that the work uses is released.
type workNoter interface{ NoteWork() }

// NoteWork tells the backend that the queue may have been given foreign work outside Do. It calls no driver.
func (q *Queue) NoteWork() {
	if n, ok := q.inner.(workNoter); ok {
		n.NoteWork()
	}
}

// Detacher gives the backend's Detach, or nil if the queue needs none.
func (q *Queue) Detacher() func() error {
	d, ok := q.inner.(backend.Detacher)
	if !ok {
		return nil
	}
	return func() error { return q.context.always("Detach", d.Detach) }
}
