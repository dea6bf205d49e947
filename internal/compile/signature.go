package compile

import (
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
	"github.com/gpuyard/gpuyard/internal/layout"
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

// Param is one parameter of a kernel. What is unknown is zero, and only a value has a Size.
type Param = clc.Param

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
			s.Params = append(s.Params, settle(param))
		}
	case info.Params != nil:
		s.Known = true
		for _, told := range info.Params {
			s.Params = append(s.Params, settle(clc.Refine(told)))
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

// settle draws what follows from a parameter's size and kind.
func settle(p Param) Param {
	if p.Kind == 0 && p.Size != 0 && p.Size != pointerBytes {
		p.Kind = backend.ArgValue
	}
	if p.Kind == backend.ArgBuffer || p.Kind == backend.ArgLocal {
		p.Size = 0
	}
	return p
}

// addAnswers completes a signature with what the CUDA compiler told. It leaves the kinds alone, since eight bytes of a
// type that only the compiler knows may be a handle or wrap a pointer.
func (s *Signature) addAnswers(answers []cudasrc.Param) {
	if answers == nil || s.Known && len(answers) != len(s.Params) {
		return
	}
	if !s.Known {
		s.Known, s.Params = true, make([]Param, len(answers))
	}
	for i, a := range answers {
		switch p := &s.Params[i]; {
		case a.Pointer && p.Kind == backend.ArgBuffer:
			p.Layout, p.Const = a.Layout, a.Const
		case !a.Pointer && a.Layout != nil:
			p.Layout, p.Size = a.Layout, a.Layout.Size
			*p = settle(*p)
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
		switch {
		case a.Pointer:
			p.Kind = backend.ArgBuffer
		case a.Layout != nil && (a.Layout.Kind == layout.Integer || a.Layout.Kind == layout.Float):
			p.Kind, p.Size = backend.ArgValue, a.Layout.Size
		}
	}
	return k
}
