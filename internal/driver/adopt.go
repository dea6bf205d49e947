package driver

import (
	"errors"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// adopting makes a call that takes another library's handle. A handle that is refused is an invalid argument.
func (c *Context) adopting(name string, call func() error) error {
	err := c.do(name, call)
	if errors.Is(err, backend.ErrRefused) {
		return errclass.Invalidf("%v", err)
	}
	return err
}

func (c *Context) AdoptQueue(native uintptr) (*Queue, error) {
	q := &Queue{context: c, adopted: true}
	return q, c.adopting("AdoptQueue", func() (err error) {
		q.inner, err = c.inner.AdoptQueue(native)
		return err
	})
}

func (c *Context) Import(native uintptr, size int64) (start backend.Ref, release func(), err error) {
	err = c.adopting("Import", func() (err error) {
		start, release, err = c.inner.Import(native, size)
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

func (q *Queue) Detach() error { return q.context.always("Detach", q.inner.Detach) }
