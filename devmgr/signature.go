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
)

const pointerSize = 8

// signature is what a launch's arguments are checked against.
type signature struct {
	known      bool
	cudaNative bool // a trailing LocalMemory is dynamic shared memory
	params     []param
	anyParam   param // stands for any parameter if they are not known
}

type param struct {
	compile.Param
	kernel   *Kernel
	index    int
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

func classOf(t reflect.Type) compile.Class {
	switch kind := t.Kind(); {
	case kind <= reflect.Uintptr:
		return compile.ClassInteger
	case kind <= reflect.Float64:
		return compile.ClassFloat
	}
	return compile.ClassAggregate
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
	} else if err := checkElement(t); err != nil {
		return nil, err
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
	if err == nil && a.kind == backend.ArgBuffer {
		err = p.checkLayout(a.value)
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
	switch a.kind {
	case backend.ArgValue:
		return p.checkValue(a.value)
	case backend.ArgBuffer:
		return p.checkBuffer(a.value)
	}
	return nil
}

func (p *param) checkValue(t reflect.Type) error {
	class := classOf(t)
	scalars := isScalar(class) && isScalar(p.Class)
	if (p.Size == 0 || p.Size == int(t.Size())) && (!scalars || class == p.Class) {
		return nil
	}
	text := fmt.Sprintf("it takes %d bytes, and a Go %s is %d", p.Size, t, t.Size())
	if p.Size == int(t.Size()) || p.Size == 0 {
		text = fmt.Sprintf("a Go %s would be misread", t)
	}
	if p.Class != compile.ClassUnknown {
		class = p.Class
	}
	if isScalar(class) && isScalar(classOf(t)) && p.Size != 0 {
		text += fmt.Sprintf("; convert it with %s(x)", goScalar(class, p.Size))
	}
	return invalid(text)
}

// checkBuffer lets bytes, and the 16-bit integers that stand in for half floats, pass as anything of their size.
func (p *param) checkBuffer(element reflect.Type) error {
	if p.Kind == 0 && p.Size != 0 && p.Size != pointerSize {
		return errclass.Invalidf("it takes a value of %d bytes, not a Buffer", p.Size)
	}
	class, size := classOf(element), int(element.Size())
	if !isScalar(class) || !isScalar(p.Class) || size == 1 || p.ElemSize <= 1 ||
		size == p.ElemSize && (class == p.Class || size == 2) {
		return nil
	}
	return errclass.Invalidf("a Buffer[%s] would be misread; use a Buffer[%s], or Cast if that is meant",
		element, goScalar(p.Class, p.ElemSize))
}

// checkLayout warns of elements that are not the size of the kernel's, and under debug refuses them. Bytes pass as
// anything, and so do parts of a vector and runs of vectors.
func (p *param) checkLayout(element reflect.Type) error {
	size := int(element.Size())
	if size == 1 || (p.Struct == 0 || p.Struct == size) && (p.Vector%size == 0 || size%p.Vector == 0) {
		return nil
	}
	text := fmt.Sprintf("its elements are %d bytes, and those of a Buffer[%s] are %d, so the wrong bytes would be "+
		"used; pad the Go type to match, or Cast to a Buffer[byte] if that is meant", p.Struct+p.Vector, element, size)
	m := p.kernel.device.manager
	if m.core().Config.Debug {
		return invalid(text)
	}
	m.warn(fmt.Sprintf("kernel %s: %s: %s", p.kernel.Name(), p.kernel.describeParam(p.index), text))
	return nil
}

func isScalar(c compile.Class) bool { return c == compile.ClassInteger || c == compile.ClassFloat }

func goScalar(class compile.Class, size int) string {
	if class == compile.ClassFloat && size > 2 {
		return fmt.Sprintf("float%d", 8*size)
	}
	return fmt.Sprintf("int%d", 8*size)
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
