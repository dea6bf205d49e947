package clc

import (
	"errors"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/layout"
)

// Kernel is an entry point as its source declares it.
type Kernel struct {
	Name          string
	Symbol        string // its name in the code built from a translation or from CUDA C++; empty if C++ mangles it
	Params        []Param
	RequiredGroup [3]int

	// Refusal is an *Error if the kernel reaches something that cannot be translated. It then has only a name.
	Refusal            error
	backend.Translated // of a translation
}

// Param is a parameter of a kernel. What is unknown is zero.
type Param struct {
	backend.ParamInfo
	// Layout is that of the value, or of what the pointer points at, or of its elements if that is an array.
	Layout *layout.Type
}

// ErrDriverDependent means that what a source declares may depend on Questions that have no answer yet.
var ErrDriverDependent = errors.New("the source tests macros that differ between drivers")

// driversTypes are beyond the subset, but their layouts are certain.
var driversTypes = map[string]*ctype{
	"half2": vectorOf(halfType, 2), "half3": vectorOf(halfType, 3), "half4": vectorOf(halfType, 4),
	"half8": vectorOf(halfType, 8), "half16": vectorOf(halfType, 16),
	"atomic_int": intType, "atomic_uint": uintType, "atomic_long": longType, "atomic_ulong": ulongType,
	"atomic_float": floatType, "atomic_double": doubleType, "atomic_flag": intType,
}

// Kernels tells what an OpenCL driver will find in a source. It passes over functions' bodies, so they need not keep
// to the subset, and over any declaration that it cannot read.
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
		return nil, ErrDriverDependent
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
		param.Kind, param.Const = backend.ArgBuffer, t.readOnly()
		if t.space == localSpace {
			param.Kind = backend.ArgLocal
		}
	} else {
		param.Size = int(t.size())
	}
	param.Layout = t.layout()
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
