package devmgr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/layout"
)

// GoKernel is a kernel for the host backend. Make one with GoFunc.
type GoKernel struct{ function reflect.Value }

// Part is the work items that one call of a Go kernel is to do: those from Lo up to Hi along each dimension, in a
// launch of Size items in groups of Group. Size is that of the range, unless the launch chose a Group: then it is
// rounded up to whole groups, and the kernel checks its own bounds.
type Part = backend.Part

// Const is the type of a Go kernel's parameter for a buffer that it only reads. Kernels on different queues may then
// read that buffer side by side.
type Const[T any] []T

// GoFunc makes a kernel of a function whose first parameter is a Part and that returns nothing. Its other parameters
// are the launch's arguments: a slice for a buffer or for LocalMemory, and a value for a value. Parts run in parallel,
// the slices are valid only during the call, and a panic fails the queue. Build reports a function of another form.
func GoFunc[F any](f F) GoKernel { return GoKernel{reflect.ValueOf(f)} }

func (k GoKernel) check() error {
	if k.function.Kind() != reflect.Func || k.function.IsNil() {
		return errors.New("it is not a function; make it with GoFunc")
	}
	t := k.function.Type()
	if t.NumIn() == 0 || t.In(0) != reflect.TypeFor[Part]() || t.NumOut() != 0 || t.IsVariadic() {
		return fmt.Errorf("it is a %s; it must take a Part, then fixed parameters, and return nothing", t)
	}
	for i := 1; i < t.NumIn(); i++ {
		element := t.In(i)
		if element.Kind() == reflect.Slice {
			element = element.Elem()
		}
		if err := checkElement(element); err != nil {
			return fmt.Errorf("parameter %d: %w", i, err)
		}
	}
	return nil
}

func (k GoKernel) signature() *signature {
	t := k.function.Type()
	s := &signature{known: true, params: make([]param, t.NumIn()-1)}
	for i := range s.params {
		in, p := t.In(i+1), &s.params[i]
		if p.Type = in.String(); in.Kind() == reflect.Slice {
			p.Kind, p.Layout, p.Const, p.orLocal = backend.ArgBuffer, layout.Of(in.Elem()), isOurs(in, "Const["), true
		} else {
			p.Kind, p.Layout, p.Size = backend.ArgValue, layout.Of(in), int(in.Size())
		}
	}
	return s
}

// isOurs reports whether t is an instance of one of this package's generic types.
func isOurs(t reflect.Type, prefix string) bool {
	return t.PkgPath() == reflect.TypeFor[Site]().PkgPath() && strings.HasPrefix(t.Name(), prefix)
}

// goCall is the arguments of one call of a Go kernel. Calls are recycled, so that a launch makes no Go allocation.
type goCall struct {
	part Part
	in   []reflect.Value // each is addressable, and is overwritten for every call
}

// forBackend gives the kernel in the form that the host backend runs.
func (k GoKernel) forBackend() backend.GoKernel {
	t := k.function.Type()
	calls := &sync.Pool{New: func() any {
		c := new(goCall)
		c.in = append(c.in, reflect.ValueOf(&c.part).Elem())
		for i := 1; i < t.NumIn(); i++ {
			c.in = append(c.in, reflect.New(t.In(i)).Elem())
		}
		return c
	}}
	return func(part Part, args []backend.GoArg) {
		c := calls.Get().(*goCall)
		c.part = part
		for i, arg := range args {
			setArgument(c.in[i+1], arg)
		}
		k.function.Call(c.in)
		calls.Put(c)
	}
}

// setArgument writes a slice or a value in place. Slices of all types are laid out alike, and a value has no pointers.
func setArgument(v reflect.Value, arg backend.GoArg) {
	switch place := v.Addr().UnsafePointer(); {
	case v.Kind() != reflect.Slice:
		copy(unsafe.Slice((*byte)(place), v.Type().Size()), unsafe.Slice((*byte)(arg.Pointer), arg.Size))
	case arg.Pointer == nil:
		v.SetZero()
	default:
		*(*[]byte)(place) = unsafe.Slice((*byte)(arg.Pointer), arg.Size/int64(v.Type().Elem().Size()))
	}
}
