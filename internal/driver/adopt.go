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
		if q.inner, err = c.inner.AdoptQueue(native); err == nil {
			q.sharing.capturable = q.inner.Capturable()
			q.sharing.holders.Store(1)
		}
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

// IsCurrent gives the device no work, and is not counted as a call.
func (c *Context) IsCurrent() bool { return c.inner.IsCurrent() }

// Adopted reports whether the queue is from AdoptQueue, and so may hold work that gpuyard has not seen.
func (q *Queue) Adopted() bool { return q.adopted }

func (q *Queue) Detach() error {
	q.sharing.end()
	return q.context.always("Detach", q.inner.Detach)
}
