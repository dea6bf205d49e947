package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
)

// native is the state of a program in CUDA C++, PTX or a cubin.
//
// An instance of a template that is first asked for after Build needs another module, and each module has variables
// of its own. So a program takes further modules only while no variable can tell the difference.
type native struct {
	mu       sync.Mutex // also guards Program.module, which an instance replaces while it is not in use
	inUse    bool       // a kernel or a variable has been handed out
	variable string     // one that has been handed out
	late     []*module
}

func errUnlisted(variable string, instances ...string) error {
	return fmt.Errorf("%w; an instance that is compiled after the program has its own copy of the variable %s, "+
		"so list %q in Source.Instances", backend.ErrNotFound, variable, instances)
}

func (m *module) symbols(list func([]byte) []cudasrc.Symbol) ([]cudasrc.Symbol, error) {
	binary, err := m.loaded.Binary()
	return list(binary), err
}

// lookUp finds a kernel in the first module that has it.
func (p *Program) lookUp(name string) (found, error) {
	var names []string
	for _, m := range append([]*module{p.module}, p.native.late...) {
		if m.kernels == nil {
			var err error
			if m.kernels, err = m.symbols(cudasrc.Kernels); err != nil {
				return found{}, err
			}
		}
		matches := cudasrc.Matching(m.kernels, cmp.Or(m.Instances[name], name))
		if len(matches) == 0 && m == p.module {
			// A compressed binary shows no symbols.
			matches = []cudasrc.Symbol{{Mangled: cmp.Or(m.Instances[name], name), Name: name}}
		}
		if len(matches) > 1 {
			return found{}, ambiguous(matches)
		}
		if len(matches) == 1 {
			if k, err := p.open(m, matches[0]); !errors.Is(err, backend.ErrNotFound) {
				return k, err
			}
		}
		for _, s := range m.kernels {
			names = append(names, s.Name)
		}
	}
	return found{}, listing(backend.ErrNotFound, append(names, p.templates(names)...))
}

func ambiguous(matches []cudasrc.Symbol) error {
	var names []string
	for _, s := range matches {
		names = append(names, s.Name+s.Params)
	}
	slices.Sort(names)
	return fmt.Errorf("%w; it is overloaded, so name one of %q", backend.ErrNotFound, names)
}

// baseName is a kernel's name without its namespaces and its template's arguments.
func baseName(name string) string {
	name, _, _ = strings.Cut(name, "<")
	return strings.TrimSpace(name[strings.LastIndex(name, ":")+1:])
}

// templates names the kernels that the source declares and the binary has no instance of.
func (p *Program) templates(built []string) (names []string) {
	for _, k := range p.declared {
		if !slices.ContainsFunc(built, func(name string) bool { return baseName(name) == k.Name }) {
			names = append(names, k.Name+"<...>")
		}
	}
	return names
}

func (p *Program) open(m *module, symbol cudasrc.Symbol) (found, error) {
	kernel, err := m.loaded.Kernel(symbol.Mangled)
	if err != nil {
		return found{}, err
	}
	declared, answers := find(p.declared, baseName(symbol.Name)), m.Answers[symbol.Mangled]
	namesake := func(s cudasrc.Symbol) bool {
		return s != symbol && baseName(s.Name) == baseName(symbol.Name) && !strings.Contains(s.Name, "<")
	}
	// The light parse knows nothing of templates, namespaces or overloads, so of a C++ kernel it gives only names.
	switch {
	case symbol.Params == "":
	case answers == nil:
		declared = nil
	case slices.ContainsFunc(m.kernels, namesake):
		declared = fromAnswers(answers, nil)
	default:
		declared = fromAnswers(answers, declared)
	}
	s := signature(p.language, declared, kernel.Info())
	s.addAnswers(answers)
	return found{kernel, s}, nil
}

func (p *Program) nativeKernel(name string) (found, error) {
	p.native.mu.Lock()
	defer p.native.mu.Unlock()
	k, err := p.lookUp(name)
	if errors.Is(err, backend.ErrNotFound) && p.language == cudaCPP && strings.Contains(name, "<") && isInstance(name) {
		// The light parse may have missed the template, but if the compiler does too, the name is simply wrong.
		if failure := p.instantiate(name); failure == nil {
			k, err = p.lookUp(name)
		} else if !isFaultOfSource(failure) || find(p.declared, baseName(name)) != nil {
			err = failure
		}
	}
	p.native.inUse = p.native.inUse || err == nil
	return k, err
}

// instantiate compiles the source again with one more instance.
func (p *Program) instantiate(name string) error {
	n := &p.native
	if p.headersChanged() {
		return fmt.Errorf("a header has changed since Build; list %q in Source.Instances, or build again", name)
	}
	m, err := p.cuda(append(slices.Clone(p.instances), name), p.declared)
	if err != nil {
		return err
	}
	if symbol := m.Instances[name]; len(cudasrc.Matching(p.kernels, symbol)) > 0 {
		p.Instances[name] = symbol // another spelling of one that the program has
		return m.loaded.Close()
	}
	if !n.inUse {
		m, p.module = p.module, m
		return m.loaded.Close()
	}
	if variable := cmp.Or(n.variable, cudasrc.Read(p.whole()).DeviceVariable()); variable != "" {
		return errors.Join(errUnlisted(variable, name), m.loaded.Close())
	}
	n.late = append(n.late, m)
	return nil
}

// Shareable reports whether two devices of one context can use the program without sharing a variable.
func (p *Program) Shareable() bool {
	if p.language != cudaCPP && p.language != compiled {
		return true
	}
	p.native.mu.Lock()
	defer p.native.mu.Unlock()
	binary, err := p.loaded.Binary()
	return err == nil && !cudasrc.MayHaveVariables(binary)
}

// Variable gives the place of a __constant__ or __device__ variable. An unknown name matches backend.ErrNotFound.
func (p *Program) Variable(name string) (address uintptr, size int64, err error) {
	p.native.mu.Lock()
	defer p.native.mu.Unlock()
	if address, size, err = p.variable(name); err == nil {
		p.native.inUse, p.native.variable = true, name
	}
	return address, size, p.lookupError("variable", name, err)
}

func (p *Program) variable(name string) (uintptr, int64, error) {
	if p.language != cudaCPP && p.language != compiled {
		return 0, 0, fmt.Errorf("%w; only CUDA C++, PTX and cubins have variables, so pass a buffer instead",
			backend.ErrNotFound)
	}
	mangled, err := p.symbols(cudasrc.MangledVariables)
	if err != nil {
		return 0, 0, err
	}
	address, size, err := p.loaded.Variable(name)
	if matches := cudasrc.Matching(mangled, name); errors.Is(err, backend.ErrNotFound) && len(matches) == 1 {
		address, size, err = p.loaded.Variable(matches[0].Mangled)
	}
	if errors.Is(err, backend.ErrNotFound) {
		return 0, 0, backend.ErrNotFound
	}
	if err == nil && len(p.native.late) > 0 {
		var late []string
		for _, m := range append([]*module{p.module}, p.native.late...) {
			late = slices.AppendSeq(late, maps.Keys(m.Instances))
		}
		err = errUnlisted(name, slices.Compact(slices.Sorted(slices.Values(late)))...)
	}
	return address, size, err
}
