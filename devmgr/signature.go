package devmgr

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/compile"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/layout"
)

// signature is what a launch's arguments are checked against.
type signature struct {
	known      bool
	cudaNative bool // a trailing LocalMemory is dynamic shared memory
	params     []param
	anyParam   param // stands for any parameter if they are not known
}

type param struct {
	compile.Param
	orLocal  bool
	accepted atomic.Pointer[argType] // the last type that passed, which spares the next launch the checks
}

func signatureOf(told compile.Signature) *signature {
	s := &signature{known: told.Known, cudaNative: told.Native, params: make([]param, len(told.Params))}
	for i, p := range told.Params {
		s.params[i].Param = p
	}
	return s
}

// argType is what the Go type of an argument means to a kernel.
type argType struct {
	goType   reflect.Type
	identity unsafe.Pointer
	kind     backend.ArgKind
	value    reflect.Type // the type itself, or a buffer's element
	size     int
}

// argTypes holds an *argType for each type that has been an argument.
var argTypes sync.Map

func classify(t reflect.Type) (*argType, error) {
	if t == nil {
		return nil, invalid("it is nil; the zero Buffer reaches a kernel as NULL")
	}
	if known, ok := argTypes.Load(t); ok {
		return known.(*argType), nil
	}
	sample := reflect.Zero(t).Interface()
	a := &argType{goType: t, identity: wordsOf(&sample).identity, kind: backend.ArgValue, value: t, size: int(t.Size())}
	if t == reflect.TypeFor[localMemory]() {
		a.kind = backend.ArgLocal
	} else if isOurs(t, "Buffer[") {
		a.kind, a.value = backend.ArgBuffer, t.Field(0).Type.Elem().Elem()
	} else if t == reflect.TypeFor[NativeBuffer]() {
		a.kind, a.value = backend.ArgBuffer, reflect.TypeFor[byte]()
	} else if err := checkElement(t); err != nil {
		return nil, fmt.Errorf("%w; an array on the device is passed as one Buffer, such as Part(i) of a group.Array or "+
			"element i of group.Buffers", err)
	}
	argTypes.Store(t, a)
	return a, nil
}

// accept checks an argument's type against a parameter.
func (p *param) accept(arg *any) (*argType, error) {
	if known := p.accepted.Load(); known != nil && known.identity == wordsOf(arg).identity {
		return known, nil
	}
	return p.acceptAnother(arg)
}

func (p *param) acceptAnother(arg *any) (*argType, error) {
	a, err := classify(reflect.TypeOf(*arg))
	if err == nil {
		err = p.check(a)
	}
	if err != nil {
		return nil, err
	}
	p.accepted.Store(a)
	return a, nil
}

var kindNames = map[backend.ArgKind]string{
	backend.ArgValue: "a value", backend.ArgBuffer: "a Buffer", backend.ArgLocal: "LocalMemory",
}

func (p *param) check(a *argType) error {
	if p.Kind != 0 && p.Kind != a.kind && (!p.orLocal || a.kind != backend.ArgLocal) {
		return errclass.Invalidf("it takes %s, not %s (%s)", kindNames[p.Kind], kindNames[a.kind], a.goType)
	}
	var misread error
	switch {
	case a.kind == backend.ArgValue:
		misread = p.Layout.CheckValue(a.value)
		if misread == nil && p.Size != 0 && p.Size != a.size {
			misread = fmt.Errorf("it takes %d bytes, and a Go %s is %d", p.Size, a.value, a.size)
		}
	case a.kind == backend.ArgBuffer && p.Kind == backend.ArgBuffer:
		misread = p.Layout.CheckElements(a.value)
	}
	if misread != nil {
		return invalid(misread.Error())
	}
	return nil
}

// vectorSize is that of the vectors that the parameter points at, or else 0.
func (p *param) vectorSize() int {
	if p.Layout == nil || p.Layout.Kind != layout.Vector {
		return 0
	}
	return p.Layout.Size
}

// describeParam names a parameter as well as the source allows.
func (s *signature) describeParam(i int) string {
	text := fmt.Sprintf("argument %d", i+1)
	if i >= len(s.params) {
		return text
	}
	switch p := &s.params[i]; {
	case p.Name != "":
		text += fmt.Sprintf(" (%s %s)", p.Type, p.Name)
	case p.Type != "":
		text += fmt.Sprintf(" (%s)", p.Type)
	}
	return text
}
