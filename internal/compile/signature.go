package compile

import (
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
)

// Signature is what is known about a kernel's parameters. The caller must not change it.
type Signature struct {
	Known  bool // false: not even the count is known; always false for Go kernels
	Native bool // CUDA C++, PTX or a cubin
	Params []Param
	// RequiredGroup is zero unless the source fixes the group's size. Use it rather than KernelInfo's, which CUDA
	// leaves zero.
	RequiredGroup [3]int
}

// Param is one parameter of a kernel. What is unknown is zero.
type Param struct {
	Name, Type string
	Kind       backend.ArgKind
	Size       int   // of a value
	Class      Class // of a value, or of a buffer's elements (a vector's components)
	ElemSize   int   // of a buffer's scalar elements or vector components; 0 for a struct
	// Struct and Vector are the size of a buffer's elements, if they are one or the other.
	Struct, Vector int
	Const          bool
}

// Class is the sort of a type.
type Class uint8

// The classes of type.
const (
	ClassUnknown Class = iota
	ClassInteger
	ClassFloat
	ClassAggregate // a vector or struct value
)

// signature joins what the source declares, if we could read it, to what the driver tells. The driver wins.
func signature(language language, declared *clc.Kernel, info backend.KernelInfo) Signature {
	s := Signature{Native: language == cudaCPP || language == compiled, RequiredGroup: info.RequiredGroup}
	switch {
	case language == goKernels:
	case declared != nil && (language == translated || info.Params == nil ||
		slices.EqualFunc(declared.Params, info.Params, agree)):
		s.Known = true
		if s.RequiredGroup == [3]int{} {
			s.RequiredGroup = declared.RequiredGroup
		}
		for i, param := range declared.Params {
			if param.Kind == 0 && info.Params != nil {
				param.Size = info.Params[i].Size
			}
			s.Params = append(s.Params, classify(param))
		}
	case info.Params != nil:
		s.Known = true
		for _, told := range info.Params {
			s.Params = append(s.Params, classify(clc.Refine(told)))
		}
	}
	return s
}

const pointerBytes = 8

func agree(declared clc.Param, told backend.ParamInfo) bool {
	switch {
	case told.Kind != 0 && told.Kind != declared.Kind:
		return false
	case declared.Kind == backend.ArgValue:
		return told.Size == 0 || told.Size == declared.Size
	default:
		return declared.Kind == 0 || told.Kind != 0 || told.Size == 0 || told.Size == pointerBytes
	}
}

func classify(from clc.Param) Param {
	p := Param{Name: from.Name, Type: from.Type, Kind: from.Kind, Size: from.Size, Const: from.Const}
	if p.Kind == 0 && p.Size != 0 && p.Size != pointerBytes {
		p.Kind = backend.ArgValue
	}
	if p.Kind == backend.ArgBuffer || p.Kind == backend.ArgLocal {
		p.Size, p.ElemSize = 0, from.Scalar
		p.setElement(from)
	}
	switch {
	case from.Aggregate:
		p.Class = ClassAggregate
	case from.Float:
		p.Class = ClassFloat
	case from.Scalar > 0:
		p.Class = ClassInteger
	}
	return p
}

func (p *Param) setElement(from clc.Param) {
	switch {
	case from.Scalar == 0:
		p.Struct = from.Pointee
	case from.Pointee > from.Scalar:
		p.Vector = from.Pointee
	}
}

// addLayouts completes what an OpenCL driver told with the sizes that the source gives to the same parameters.
func (s *Signature) addLayouts(declared []clc.Param) {
	for i := range s.Params {
		p := &s.Params[i]
		if at := slices.IndexFunc(declared, func(d clc.Param) bool { return d.Name == p.Name }); at >= 0 {
			p.setElement(declared[at])
		}
	}
}

// addAnswers completes a signature with the sizes that the CUDA compiler told. It leaves the kinds alone, since eight
// bytes of a type that only the compiler knows may be a handle or wrap a pointer.
func (s *Signature) addAnswers(answers []cudasrc.Param) {
	if answers == nil || s.Known && len(answers) != len(s.Params) {
		return
	}
	if !s.Known {
		s.Known, s.Params = true, make([]Param, len(answers))
	}
	for i, a := range answers {
		switch p := &s.Params[i]; {
		case a.Pointer && a.Sort == cudasrc.Struct:
			p.Struct = a.Size
		case a.Pointer && a.Sort == cudasrc.Vector:
			p.Vector = a.Size
		case !a.Pointer && p.Size == 0:
			p.Size = a.Size
		}
	}
}

// fromAnswers declares a kernel as the CUDA compiler told it, with the names and spellings of written if that fits.
func fromAnswers(answers []cudasrc.Param, written *clc.Kernel) *clc.Kernel {
	k := &clc.Kernel{Params: make([]clc.Param, len(answers))}
	for i, a := range answers {
		p := &k.Params[i]
		if written != nil && len(written.Params) == len(answers) {
			p.Name, p.Type = written.Params[i].Name, written.Params[i].Type
		}
		if a.Sort == cudasrc.Integer || a.Sort == cudasrc.Float {
			p.Kind, p.Size, p.Scalar, p.Float = backend.ArgValue, a.Size, a.Size, a.Sort == cudasrc.Float
		}
		if a.Pointer {
			p.Kind, p.Size, p.Const = backend.ArgBuffer, 0, a.Const
		}
	}
	return k
}
