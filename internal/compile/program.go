package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

// Program is a loaded program. It is safe across goroutines.
type Program struct {
	// CacheError says why the binary could not be kept on disk. The program works all the same.
	CacheError error

	loaded   backend.Program
	name     string
	language language
	declared []clc.Kernel // what the source says, where we could read it
	names    []string     // of the kernels, as far as they are known
}

// Compiler is the part of a backend's context that makes programs.
type Compiler interface {
	Compiler() (string, error)
	Build(src backend.Source) (backend.Program, error)
	Load(binary []byte) (backend.Program, error)
}

// Build compiles and loads the form of src that the device takes. An empty cacheDir means no disk cache. A fault in
// the source is a *backend.BuildError.
func Build(ctx Compiler, device backend.DeviceInfo, src Source, cacheDir string) (*Program, error) {
	f, err := pick(device, src)
	if err != nil {
		return nil, fmt.Errorf("compile: %w", err)
	}
	p := &Program{name: f.input.Name, language: f.language}
	b := builder{ctx: ctx, device: device, input: f.input, cache: diskCache{cacheDir, maxCacheBytes}}
	switch f.language {
	case goKernels:
		p.name, p.names = src.Name, slices.Collect(maps.Keys(src.Go))
		p.loaded, err = ctx.Build(backend.Source{Name: src.Name, Go: src.Go})
	case compiled:
		p.name, p.names = src.Name, entryNames(f.binary)
		p.loaded, err = ctx.Load(f.binary)
	case cudaCPP:
		err = b.cuda(p)
	case translated:
		err = b.translate(p)
	case openCLC:
		err = b.openCL(p)
	}
	if err != nil {
		return nil, fmt.Errorf("compile: %w", err)
	}
	return p, nil
}

func (p *Program) declare(kernels []clc.Kernel) {
	p.declared = kernels
	for _, k := range kernels {
		p.names = append(p.names, k.Name)
	}
}

// entry matches a kernel's directive in PTX, and the name of its parameters' section in a cubin.
var entry = regexp.MustCompile(`(?:\.entry\s+|\.nv\.constant0\.)([\w$]+)`)

func entryNames(binary []byte) (names []string) {
	for _, match := range entry.FindAllSubmatch(binary, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// Kernel finds a kernel. An unknown name matches backend.ErrNotFound.
func (p *Program) Kernel(name string) (backend.Kernel, Signature, error) {
	var declared *clc.Kernel
	if at := slices.IndexFunc(p.declared, func(k clc.Kernel) bool { return k.Name == name }); at >= 0 {
		declared = &p.declared[at]
	}
	symbol := name
	if p.language == translated {
		if declared == nil {
			return nil, Signature{}, p.lookupError(name, nil, backend.ErrNotFound)
		}
		symbol = declared.Symbol
	}
	kernel, err := p.loaded.Kernel(symbol)
	if err != nil {
		return nil, Signature{}, p.lookupError(name, declared, err)
	}
	return kernel, signature(p.language, declared, kernel.Info()), nil
}

// Close releases the program and its kernels, whose launches have finished.
func (p *Program) Close() error { return p.loaded.Close() }

func (p *Program) lookupError(name string, declared *clc.Kernel, cause error) error {
	hint := ""
	switch names := slices.Compact(slices.Sorted(slices.Values(p.names))); {
	case !errors.Is(cause, backend.ErrNotFound):
	case declared != nil && declared.Symbol == "":
		hint = `; declare it extern "C", or C++ changes its name`
	case len(names) > 0:
		hint = "; its kernels are " + strings.Join(names, ", ")
	case p.language == translated:
		hint = "; it has no kernels"
	}
	if hint != "" {
		cause = backend.ErrNotFound
	}
	return fmt.Errorf("compile: kernel %q of %s: %w%s", name, cmp.Or(p.name, "the program"), cause, hint)
}
