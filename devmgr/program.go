package devmgr

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/compile"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Source is one program, in as many forms as its author has. A device takes the first that it can: on CUDA a cubin,
// PTX, CUDA C++ or OpenCL C; on OpenCL, OpenCL C; on the host backend, Go. See docs/kernels.md.
type Source struct {
	Name   string // what the compiler's messages call the text
	OpenCL string
	CUDA   string
	PTX    string
	// PTXs is PTX by the architecture that it is for, such as "sm_80" or "compute_80". A device takes the newest that
	// it can run, and failing that PTX.
	PTXs   map[string]string
	Cubins map[string][]byte   // by architecture, such as "sm_90"
	Go     map[string]GoKernel // by the kernel's name

	Defines  map[string]string // macros, which override those of kernels.defines
	Include  []string          // directories, searched before those of kernels.include
	FastMath bool

	// Instances are kernels of templates in CUDA, such as "step<float>", to compile with the program. Program.Kernel
	// compiles any other by itself, unless it would have to share a variable with the rest.
	Instances []string
	// CUDAOptions go to NVRTC, whether it compiles CUDA or OpenCL. Each is one word, such as "--maxrregcount=64".
	CUDAOptions []string
	// OpenCLOptions go with OpenCL, to the driver or to the translation for CUDA. Each is one word, such as "-DN=4".
	OpenCLOptions []string
}

// BuildError is a compiler's refusal of a source. Its Log names the user's file and line.
type BuildError = backend.BuildError

// Program is a source built for one device. It lasts until the manager is closed.
type Program struct {
	device *Device
	built  *compile.Program
	goes   map[string]GoKernel

	// mu guards the fields below, and is held while the driver finds a kernel or a variable.
	mu        sync.Mutex
	kernels   map[string]*Kernel
	variables engine.View // all of them; empty until they are needed
}

// Build compiles a source for the device, and blocks meanwhile. Building the same source again gives the same
// program, and binaries are kept on disk for later runs.
func (d *Device) Build(src Source) (*Program, error) {
	if err := d.manager.core().Calls.Enter(); err != nil {
		return nil, d.wrap("Build", err)
	}
	defer d.manager.core().Calls.Leave()
	p, err := d.build(src)
	return p, d.wrap("Build", err)
}

// BuildKernel is Build, then Program.Kernel.
func (d *Device) BuildKernel(src Source, name string) (*Kernel, error) {
	p, err := d.Build(src)
	if err != nil {
		return nil, err
	}
	return p.Kernel(name)
}

func (d *Device) build(src Source) (*Program, error) {
	settings := d.manager.core().Config.Kernels
	if _, own := src.Defines[compile.OwnKernels]; own {
		settings.Defines, settings.Include = nil, nil
	}
	full := compile.Source{
		Name: src.Name, OpenCL: src.OpenCL, CUDA: src.CUDA, PTX: src.PTX, Cubins: src.Cubins, FastMath: src.FastMath,
		Defines: map[string]string{}, Include: slices.Concat(src.Include, settings.Include),
		PTXs: src.PTXs, Instances: src.Instances, CUDAOptions: src.CUDAOptions, OpenCLOptions: src.OpenCLOptions,
	}
	maps.Copy(full.Defines, settings.Defines)
	maps.Copy(full.Defines, src.Defines)
	if len(src.Go) != 0 {
		full.Go = map[string]backend.GoKernel{}
	}
	for name, k := range src.Go {
		if err := k.check(); err != nil {
			return nil, errclass.Invalidf("the Go kernel %q: %v", name, err)
		}
		full.Go[name] = k.forBackend()
	}
	if d.core().Plan.Info.Language == backend.LanguageGo {
		// Functions cannot be compared, and there is nothing to compile or to release.
		built, err := compile.Build(d.core().Driver, d.core().Plan.Info, full, "")
		if err != nil {
			return nil, err
		}
		return &Program{device: d, built: built, goes: maps.Clone(src.Go)}, nil
	}
	key, err := compile.Key(d.core().Plan.Info, full)
	if err != nil {
		return nil, err
	}
	return d.manager.programs.entry(d.core().Driver.Key(), key).on(d, full)
}

// programs holds a manager's builds. Devices that share a context share them, but for those that have variables.
type programs struct {
	mu     sync.Mutex // guards builds; no lock is taken under it
	builds map[buildKey]*build
}

type buildKey struct {
	context driver.Key
	source  string
}

type build struct {
	mu       sync.Mutex // held while compiling, so that goroutines with the same source compile it once
	built    []*compile.Program
	programs map[*Device]*Program
}

func (p *programs) entry(context driver.Key, source string) *build {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := buildKey{context, source}
	if p.builds == nil {
		p.builds = map[buildKey]*build{}
	}
	if p.builds[key] == nil {
		p.builds[key] = &build{programs: map[*Device]*Program{}}
	}
	return p.builds[key]
}

func (b *build) on(d *Device, src compile.Source) (*Program, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.programs[d]; p != nil {
		return p, nil
	}
	if len(b.built) == 0 || !b.built[0].Shareable() {
		built, err := compile.Build(d.core().Driver, d.core().Plan.Info, src, d.manager.cacheDir())
		if err != nil {
			return nil, err
		}
		if b.built = append(b.built, built); built.CacheError != nil {
			d.manager.warn(fmt.Sprintf("kernels are not kept on disk: %v; see kernels.cache", built.CacheError))
		}
	}
	b.programs[d] = &Program{device: d, built: b.built[len(b.built)-1]}
	return b.programs[d], nil
}

func (m *Manager) cacheDir() string {
	switch setting := m.core().Config.Kernels.Cache; setting {
	case config.CacheOff:
		return ""
	case config.CacheAuto:
		base, err := os.UserCacheDir()
		if err != nil {
			m.warn(fmt.Sprintf("kernels are not kept on disk: %v; see kernels.cache", err))
			return ""
		}
		return filepath.Join(base, "gpuyard", "kernels")
	default:
		return setting
	}
}

func (p *programs) close() (err error) {
	for _, b := range p.builds {
		for _, built := range b.built {
			err = errors.Join(err, built.Close())
		}
	}
	return wrap("Close", err)
}
