package devmgr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/compile"
)

// GoKernel is a kernel for the host backend. Make one with GoFunc.
type GoKernel struct{ function reflect.Value }

// Part is the work items that one call of a Go kernel is to do: those from Lo up to Hi along each dimension, in a
// launch of Size items in groups of Group. As on a GPU, Size is rounded up to whole groups, so the kernel checks its
// own bounds.
type Part = backend.Part

// Const is the type of a Go kernel's parameter for a buffer that it only reads. It tells the debug setting so.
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
		p.Param = compile.Param{Type: in.String(), Kind: backend.ArgValue, Size: int(in.Size()), Class: classOf(in)}
		if in.Kind() == reflect.Slice {
			p.Kind, p.orLocal, p.Class = backend.ArgBuffer, true, classOf(in.Elem())
			p.Const = isOurs(in, "Const[")
			if p.Class != compile.ClassAggregate {
				p.ElemSize = int(in.Elem().Size())
			} else if in.Elem().Kind() == reflect.Struct {
				p.Struct = int(in.Elem().Size())
			} else {
				p.Vector = int(in.Elem().Size())
			}
		}
	}
	return s
}

// isOurs reports whether t is an instance of one of this package's generic types.
func isOurs(t reflect.Type, prefix string) bool {
	return t.PkgPath() == reflect.TypeFor[rawBuffer]().PkgPath() && strings.HasPrefix(t.Name(), prefix)
}

func (k GoKernel) run(part Part, args []backend.GoArg) {
	t := k.function.Type()
	in := make([]reflect.Value, 1+len(args))
	in[0] = reflect.ValueOf(part)
	for i, arg := range args {
		switch want := t.In(i + 1); {
		case want.Kind() != reflect.Slice:
			in[i+1] = reflect.NewAt(want, arg.Pointer).Elem()
		case arg.Pointer == nil:
			in[i+1] = reflect.Zero(want)
		default:
			in[i+1] = reflect.SliceAt(want.Elem(), arg.Pointer, int(arg.Size/int64(want.Elem().Size()))).Convert(want)
		}
	}
	k.function.Call(in)
}
