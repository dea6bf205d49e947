package clc

import (
	"errors"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// Kernel is an entry point as its source declares it.
type Kernel struct {
	Name          string
	Symbol        string // its name in the code built from a translation or from CUDA C++; empty if C++ mangles it
	Params        []Param
	RequiredGroup [3]int

	// Refusal is an *Error if the kernel reaches something that cannot be translated. It then has only a name.
	Refusal error
	// Shared is the bytes at the start of dynamic shared memory that hold the translated kernel's local variables.
	Shared int64
	// TakesDims means that the translated kernel has one more parameter than Params: the launch's number of dimensions,
	// as a uint32.
	TakesDims bool
}

// Param is a parameter of a kernel. What is unknown is zero.
type Param struct {
	backend.ParamInfo
	// Scalar is the size of a number, or of a vector's components, in the value or behind the pointer.
	Scalar int
	Float  bool // of that number
	// Aggregate means that the value is a vector or a struct.
	Aggregate bool
	// Pointee is the size of what a pointer points at, or of its elements if that is an array.
	Pointee int
}

// ErrDriverDependent means that what a source declares may depend on macros that only the driver knows.
var ErrDriverDependent = errors.New("the source tests macros that differ between drivers")

// Kernels tells what an OpenCL driver will find in a source. It passes over functions' bodies, so they need not keep
// to the subset. With ErrDriverDependent it still returns its best guess.
func Kernels(in Input) (kernels []Kernel, err error) {
	var guessed bool
	err = catch(func() {
		source := newPreprocessor(in, in.predefined())
		p := newParser(source.run())
		p.outline = true
		p.program()
		kernels, guessed = p.kernels(), len(source.guesses) > 0
	})
	if guessed {
		err = ErrDriverDependent
	}
	return kernels, err
}

// kernels describes those that are defined, as far as their own declarations tell.
func (p *parser) kernels() []Kernel {
	var kernels []Kernel
	for _, f := range p.functions {
		if f.isKernel && f.defined {
			kernels = append(kernels, f.asKernel())
		}
	}
	return kernels
}

func (f *function) asKernel() Kernel {
	if f.refusal != nil {
		return Kernel{Name: f.name.text, Refusal: f.refusal}
	}
	return Kernel{Name: f.name.text, Symbol: cudaName(f.name.text), RequiredGroup: f.group, Params: f.described}
}

func describe(name string, t *ctype) Param {
	param := Param{ParamInfo: backend.ParamInfo{Name: name, Type: t.String(), Kind: backend.ArgValue}}
	if t.kind == pointerKind {
		t = t.elem.innermost()
		param.Kind, param.Const, param.Pointee = backend.ArgBuffer, t.readOnly(), int(t.size())
		if t.space == localSpace {
			param.Kind = backend.ArgLocal
		}
	} else {
		param.Size, param.Aggregate = int(t.size()), !t.isNumber()
	}
	if t.kind == halfKind { // Go has no such type, so any may stand for it.
		return Param{ParamInfo: param.ParamInfo}
	}
	param.Scalar, param.Float = int(t.lane().bytes), t.lane().kind == floatKind
	return param
}

// Refine adds to what an OpenCL driver tells about a parameter whatever follows from the name of a built-in type.
func Refine(info backend.ParamInfo) Param {
	param := Param{ParamInfo: info}
	name, pointer := strings.CutSuffix(strings.ReplaceAll(info.Type, " ", ""), "*")
	t := namedTypes[strings.Replace(name, "unsigned", "u", 1)]
	if t == nil {
		return param
	}
	if pointer {
		t = pointerTo(t)
	}
	described := describe(info.Name, t)
	described.ParamInfo, described.Size = info, max(info.Size, described.Size)
	return described
}
