package clc

import (
	"fmt"
	"slices"
	"strings"
)

// Translation is a program in CUDA C++. Each kernel has one more parameter than its source: see backend.Translated.
type Translation struct {
	Text    string
	Options []string // what NVRTC needs for Text to mean what the source does
	Kernels []Kernel
}

// Translate turns OpenCL C into CUDA C++ whose messages name the source's own files and lines. A kernel that reaches
// something that the subset lacks is left out, and has a Refusal. If all kernels do, the first refusal is the error.
func Translate(in Input) (Translation, error) {
	var result Translation
	err := catch(func() {
		tokens := newPreprocessor(in, in.predefined()).run()
		p := newParser(slices.Clone(tokens))
		p.singleConstants = in.SingleConstants
		p.program()
		entries := p.entries(groupIgnorers(tokens))
		locals := placeLocals(entries, in.LocalMemory)
		entries = slices.DeleteFunc(entries, func(e *entry) bool {
			result.Kernels = append(result.Kernels, e.Kernel)
			return e.Refusal != nil
		})
		if len(entries) == 0 && len(result.Kernels) > 0 {
			panic(result.Kernels[0].Refusal)
		}
		result.Text, result.Options = p.translation(entries, locals), []string{"--std=c++17", "-w"}
		if p.needsDesignators {
			result.Options[0] = "--std=c++20"
		}
		if p.noContraction {
			result.Options = append(result.Options, "--fmad=false")
		}
	})
	return result, err
}

// entry is a kernel with the functions that it reaches, of which it is itself the first.
type entry struct {
	Kernel
	reached []*function
}

func (e *entry) refuse(refusal *Error) { e.Kernel = Kernel{Name: e.Name, Refusal: refusal} }

const maxGroupItems = 1024

func (p *parser) entries(ignoresGroups map[string]bool) (entries []*entry) {
	for _, f := range p.functions {
		if !f.isKernel || !f.defined {
			continue
		}
		e := &entry{Kernel: f.asKernel(), reached: []*function{f}}
		e.IgnoresGroups = ignoresGroups[e.Name]
		if refusal := p.reach(e); refusal != nil {
			e.refuse(refusal)
		} else if items := f.groupItems(); items > maxGroupItems {
			e.refuse(newError(f.name, "reqd_work_group_size asks for %d items; CUDA allows %d", items, maxGroupItems))
		}
		entries = append(entries, e)
	}
	return entries
}

func (f *function) groupItems() int64 {
	return int64(f.group[0]) * int64(f.group[1]) * int64(f.group[2])
}

// reach follows the kernel's calls, as far as the first function that cannot be translated.
func (p *parser) reach(e *entry) *Error {
	seen := map[*function]bool{e.reached[0]: true}
	for i := 0; i < len(e.reached); i++ {
		f := e.reached[i]
		if f.refusal != nil {
			return f.refusal
		}
		p.wrote(f.name, 16*(len(f.calls)+len(f.locals))) // Many kernels may each reach many functions.
		for _, c := range f.calls {
			if !c.callee.defined && c.callee.refusal == nil {
				return newError(c.at, "%v is declared but never defined", c.at)
			}
			if !seen[c.callee] {
				seen[c.callee], e.reached = true, append(e.reached, c.callee)
			}
		}
	}
	return nil
}

func (p *parser) translation(entries []*entry, locals localLayout) string {
	var shared, prototypes, bodies strings.Builder
	placed, called := map[*function]bool{}, map[*function]bool{}
	for _, e := range entries {
		for _, f := range e.reached {
			if placed[f] {
				continue
			}
			placed[f] = true
			for _, v := range f.locals {
				p.emitTo(&shared, v.at, locals.definition(v))
			}
			for _, c := range f.calls {
				called[c.callee] = true
			}
		}
	}
	for _, f := range p.functions {
		if called[f] {
			p.emitTo(&prototypes, f.name, f.head()+";")
			p.emitTo(&bodies, f.name, f.head()+" {\n"+f.prologue.String()+f.body.String()+"}")
		}
	}
	for _, e := range entries {
		f := e.reached[0]
		p.emitTo(&bodies, f.name, e.head()+"\n"+f.prologue.String()+f.body.String()+"}")
	}
	code := p.records.String() + "#line 1 \"<built-in>\"\n" + p.helperText.String() +
		prototypes.String() + p.globals.String() + shared.String() + bodies.String()
	return fmt.Sprintf("extern __shared__ __align__(%d) unsigned char clc_shared[];\n", locals.align) +
		launchDefinition + vectorDefinitions(code) + code
}

func (f *function) head() string {
	params := make([]string, len(f.params))
	for i, param := range f.params {
		params[i] = param.typ.declare(cudaName(param.name.text))
	}
	params = append(params, launchParam.typ.declare(launchParam.text))
	return "static __device__ inline " + f.typ.unqualified().declare(f.callable+"("+strings.Join(params, ", ")+")")
}

// head opens the kernel's definition, and turns the offsets of its local arguments into pointers.
func (e *entry) head() string {
	f := e.reached[0]
	params := make([]string, len(f.params))
	var start strings.Builder
	for i, param := range f.params {
		typ, name := param.typ, cudaName(param.name.text)
		// Nothing writes constant memory, so its loads may leave loops. A struct's had better not: it is most often a
		// block of settings, whose many members would each hold a register throughout.
		if typ.pointsInto(constantSpace) && typ.elem.innermost().kind != recordKind {
			typ = typ.with(qualifiers{isRestrict: true})
		}
		params[i] = typ.declare(name)
		if typ.pointsInto(localSpace) {
			fmt.Fprintf(&start, " %s = (%s)(clc_shared + %s_offset);", params[i], typ.spelt(), name)
			params[i] = "unsigned " + name + "_offset"
		}
	}
	params = append(params, launchParam.typ.declare(launchParam.text))
	if e.IgnoresGroups {
		start.WriteString(returnIfSurplus)
	}
	bounds := ""
	if items := f.groupItems(); items > 0 {
		bounds = fmt.Sprintf("__launch_bounds__(%d) ", items)
	}
	return fmt.Sprintf(`extern "C" __global__ void %s%s(%s) {%s`, bounds, e.Symbol, strings.Join(params, ", "), &start)
}
