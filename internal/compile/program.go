package compile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

// Program is a loaded program. It is safe across goroutines.
type Program struct {
	// CacheError says why the binary could not be kept on disk. The program works all the same.
	CacheError error

	builder
	*module
	declared []clc.Kernel // what the source says, where we could read it
	names    []string     // of the kernels, as far as they are known
	native   native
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
		return nil, f.explain(err)
	}
	p := &Program{builder: builder{form: f, ctx: ctx, device: device, cache: diskCache{cacheDir, maxCacheBytes}}}
	if f.language == cudaCPP || f.language == openCLC {
		p.headers = clc.ScanHeaders(f.whole())
	}
	switch p.module = new(module); f.language {
	case goKernels:
		p.name, p.names = src.Name, slices.Collect(maps.Keys(src.Go))
		p.loaded, err = ctx.Build(backend.Source{Name: src.Name, Go: src.Go})
	case compiled:
		p.name = src.Name
		p.loaded, err = ctx.Load(f.binary)
	case cudaCPP:
		// The compiler reports any fault itself, and the driver tells the parameters' sizes.
		p.declared, _ = clc.NativeKernels(f.input, device.Architecture)
		p.module, err = p.cuda(f.instances, p.declared)
	case translated:
		p.module, p.declared, err = p.translate()
	case openCLC:
		p.module, p.declared, err = p.openCL()
	}
	if err != nil {
		return nil, f.explain(err)
	}
	for _, k := range p.declared {
		p.names = append(p.names, k.Name)
	}
	p.CacheError = p.cacheError
	return p, nil
}

func find(kernels []clc.Kernel, name string) *clc.Kernel {
	if at := slices.IndexFunc(kernels, func(k clc.Kernel) bool { return k.Name == name }); at >= 0 {
		return &kernels[at]
	}
	return nil
}

// Kernel finds a kernel, and may compile an instance of a template for that. An unknown name matches
// backend.ErrNotFound.
func (p *Program) Kernel(name string) (backend.Kernel, Signature, error) {
	find := p.plainKernel
	switch p.language {
	case cudaCPP, compiled:
		find = p.nativeKernel
	case translated:
		find = p.translatedKernel
	}
	k, err := find(name)
	return k.kernel, k.signature, p.lookupError("kernel", name, err)
}

type found struct {
	kernel    backend.Kernel
	signature Signature
}

// Resident is the backend's method of that name. Call it only after Kernel has succeeded.
func (p *Program) Resident(k backend.Kernel, items int, shared int64) (int, error) {
	return p.loaded.Resident(k, items, shared)
}

func (p *Program) plainKernel(name string) (found, error) {
	kernel, err := p.loaded.Kernel(name)
	if err != nil {
		return found{}, listing(err, p.names)
	}
	declared := find(p.declared, name)
	if declared != nil && declared.Refusal != nil {
		declared = nil // the driver takes what we cannot read
	}
	return found{kernel, signature(p.language, declared, kernel.Info())}, nil
}

func (p *Program) translatedKernel(name string) (found, error) {
	declared := find(p.declared, name)
	switch {
	case declared == nil && len(p.names) == 0:
		return found{}, fmt.Errorf("%w; it has no kernels", backend.ErrNotFound)
	case declared == nil:
		return found{}, listing(backend.ErrNotFound, p.names)
	case declared.Refusal != nil:
		return found{}, declared.Refusal
	}
	kernel, err := p.loaded.TranslatedKernel(declared.Symbol, declared.Translated)
	if err != nil {
		return found{}, err
	}
	return found{kernel, signature(translated, declared, kernel.Info())}, nil
}

// Close releases the program and its kernels, whose launches have finished.
func (p *Program) Close() error {
	err := p.loaded.Close()
	for _, m := range p.native.late {
		err = errors.Join(err, m.loaded.Close())
	}
	return err
}

// listing adds the kernels that there are to the error for one that there is not.
func listing(err error, names []string) error {
	if !errors.Is(err, backend.ErrNotFound) || len(names) == 0 {
		return err
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return fmt.Errorf("%w; its kernels are %s", backend.ErrNotFound, strings.Join(names, ", "))
}

func (p *Program) lookupError(what, name string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("compile: %s %q of %s: %w", what, name, cmp.Or(p.name, "the program"), p.asBuildError(cause))
}
