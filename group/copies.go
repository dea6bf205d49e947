package group

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// copies makes the copies of one call. It is told of them all and then takes their pinned memory at once, so that a
// call which is refused that has changed nothing. The caller closes it.
type copies[T any] struct{ *engine.Copier }

func newCopies[T any]() copies[T] { return copies[T]{engine.NewCopier()} }

func (c copies[T]) add(q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	return named(q, "Copy", c.Add(engine.Of(q), engine.Of(dst), engine.Of(src)))
}

// begin comes before the call's first command.
func (c copies[T]) begin(g *Group) error {
	err := g.cores[0].CheckCommand()
	if err == nil {
		err = c.Reserve()
	}
	return named(g.queues[0], "Copy", err)
}

func (c copies[T]) copy(q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	return named(q, "Copy", c.Copy(engine.Of(q), engine.Of(dst), engine.Of(src)))
}

// named makes an error of the engine's look as one from devmgr does.
func named(q *devmgr.Queue, op string, err error) error {
	if _, isNamed := errors.AsType[*devmgr.Error](err); err == nil || isNamed {
		return err
	}
	return &devmgr.Error{Op: op, Device: q.Device().String(), Queue: q.Name(), Err: err}
}
