package host

import (
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

type program struct{ kernels map[string]*kernel }

type kernel struct {
	name string
	run  backend.GoKernel
}

// launch is a command's copy of a backend.Launch.
type launch struct {
	kernel                 *kernel
	groups, group, surplus [3]int
	args                   []argument
}

type argument struct {
	kind    backend.ArgKind
	pointer unsafe.Pointer // of a buffer
	at      int            // of a value
	size    int64
}

func (c *context) Build(src backend.Source) (backend.Program, error) {
	if len(src.Go) == 0 {
		return nil, &backend.BuildError{Log: src.Name + ": host devices run Go kernels, and the source has none"}
	}
	p := &program{kernels: make(map[string]*kernel, len(src.Go))}
	for name, run := range src.Go {
		if run == nil {
			return nil, &backend.BuildError{Log: src.Name + ": the Go kernel " + name + " is nil"}
		}
		p.kernels[name] = &kernel{name, run}
	}
	return p, nil
}

func (c *context) Load([]byte) (backend.Program, error) {
	return nil, refusal("load", "host devices run Go kernels, which have no binary form")
}

func (p *program) Binary() ([]byte, error) { return nil, nil }

func (p *program) Kernel(name string) (backend.Kernel, error) {
	if k, ok := p.kernels[name]; ok {
		return k, nil
	}
	return nil, failure(backend.ErrNotFound, "find a kernel", "the program has no Go kernel %q", name)
}

func (p *program) Close() error { return nil }

func (k *kernel) Info() backend.KernelInfo {
	return backend.KernelInfo{MaxGroupItems: maxGroupItems, Ranges: backend.SkipsSurplus}
}

func (q *queue) Launch(l *backend.Launch) error {
	k, ok := l.Kernel.(*kernel)
	if !ok {
		return q.refuse(refusal("launch", "the kernel is not a host device's"))
	}
	if err := k.checkLimits(l); err != nil {
		return q.refuse(err)
	}
	c := q.draft(opLaunch)
	c.launch.kernel, c.launch.groups, c.launch.group, c.launch.surplus = k, l.Groups, l.Group, l.Surplus
	c.values = append(c.values, l.Values...)
	for i := range l.Args {
		arg := &l.Args[i]
		kept := argument{kind: arg.Kind, at: arg.At, size: arg.Size}
		if arg.Kind == backend.ArgBuffer && arg.Ref.Memory != nil {
			kept.pointer = unsafe.Pointer(unsafe.SliceData(c.use(q.driver, arg.Ref, arg.Size)))
		}
		c.launch.args = append(c.launch.args, kept)
	}
	return q.submit(c)
}

// checkLimits refuses what a GPU's driver would, so that code tried on the host carries over.
func (k *kernel) checkLimits(l *backend.Launch) error {
	items := 1
	for dim, size := range l.Group {
		if l.Groups[dim] < 1 || size < 1 || size > maxGroupItems/items {
			return failure(backend.ErrRefused, "kernel "+k.name,
				"%v groups of %v items: each must be positive, with at most %d items in a group",
				l.Groups, l.Group, maxGroupItems)
		}
		items *= size
	}
	left := int64(localMemory)
	for i := range l.Args {
		if arg := &l.Args[i]; arg.Kind == backend.ArgLocal {
			if arg.Size < 0 || arg.Size > left {
				return failure(backend.ErrRefused, "kernel "+k.name,
					"a group has %d bytes of local memory", localMemory)
			}
			left -= arg.Size
		}
	}
	return nil
}
