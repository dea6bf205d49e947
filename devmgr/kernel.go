package devmgr

import (
	"errors"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/compile"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Kernel is an entry point of a program. Any number of goroutines may launch it at once, on its device's queues.
type Kernel struct {
	kernelFace
	device    *Device
	built     *compile.Program
	native    backend.Kernel
	info      backend.KernelInfo
	variables engine.View // of its program; empty if that has none
	*signature
	*lastUse
}

type kernelFace = engine.Face[*engine.Kernel]

func (k *Kernel) core() *engine.Kernel { return engine.Core(k.kernelFace) }

// lastUse is what a kernel keeps for the next call, which is likely to be much the same.
type lastUse struct {
	idle      atomic.Pointer[command] // its last launch, unless that is in use again
	residency atomic.Pointer[residency]
	warned    atomic.Bool // of groups that are too small
}

// Name is the kernel's name in its source.
func (k *Kernel) Name() string {
	if k.core() == nil {
		return ""
	}
	return k.core().Name
}

// Kernel finds a kernel by name. In CUDA C++ that is its C++ name, such as "physics::step<float>", followed by its
// parameters' types if it is overloaded. The first call for each name may call the driver, and blocks while it compiles
// an instance of a template that is not among [Source.Instances].
func (p *Program) Kernel(name string) (*Kernel, error) {
	if p == nil || p.device == nil {
		return nil, wrap("Kernel", invalid("the program is nil"))
	}
	d := p.device
	if err := d.manager.core().Calls.Enter(); err != nil {
		return nil, d.wrap("Kernel", err)
	}
	defer d.manager.core().Calls.Leave()
	p.mu.Lock()
	defer p.mu.Unlock()
	if k := p.kernels[name]; k != nil {
		return k, nil
	}
	native, told, err := p.built.Kernel(name)
	if err != nil {
		return nil, d.wrap("Kernel", invalidIfNotFound(err))
	}
	k := &Kernel{
		kernelFace: engine.NewFace(&engine.Kernel{Name: name}), device: d, built: p.built, native: native,
		info: native.Info(), lastUse: &lastUse{},
	}
	k.signature = signatureOf(told)
	if !p.built.Shareable() {
		k.variables = p.variablesLocked()
	}
	if told.RequiredGroup != [3]int{} {
		k.info.RequiredGroup = told.RequiredGroup
	}
	if goKernel, ok := p.goes[name]; ok {
		k.signature = goKernel.signature()
	}
	if p.kernels == nil {
		p.kernels = map[string]*Kernel{}
	}
	p.kernels[name] = k
	return k, nil
}

func invalidIfNotFound(err error) error {
	if errors.Is(err, backend.ErrNotFound) {
		return invalid(err.Error())
	}
	return err
}

// residency is how many groups of one size a device runs at once.
type residency struct {
	items  int
	local  int64
	groups int
}

// ResidentGroups is the most groups that a [Grid.Cooperative] launch of the kernel may have, if each has so many items
// and is given so many bytes of LocalMemory. Only CUDA devices have such launches. It may call the driver.
func (k *Kernel) ResidentGroups(items, localBytes int) (int, error) {
	if k == nil || k.device == nil {
		return 0, wrap("ResidentGroups", invalid("the kernel is nil"))
	}
	groups, err := k.residentGroups(items, int64(localBytes))
	return groups, k.device.wrap("ResidentGroups", err)
}

func (k *Kernel) residentGroups(items int, local int64) (int, error) {
	if last := k.residency.Load(); last != nil && last.items == items && last.local == local {
		return last.groups, nil
	}
	if k.device.core().Plan.Info.Language != backend.LanguageCUDA {
		return 0, errclass.Invalidf("the %s backend has no cooperative launches; "+
			"split the kernel where its groups wait for each other", k.device.info.Backend)
	}
	room := k.device.info.LocalMemory - k.info.LocalMemory
	if items < 1 || items > k.info.MaxGroupItems || local < 0 || local > room {
		return 0, errclass.Invalidf("a group of this kernel has 1 to %d items and 0 to %d bytes of local memory, "+
			"not %d and %d", k.info.MaxGroupItems, room, items, local)
	}
	calls := &k.device.manager.core().Calls
	if err := calls.Enter(); err != nil {
		return 0, err
	}
	defer calls.Leave()
	groups, err := k.built.Resident(k.native, items, local)
	if err == nil {
		k.residency.Store(&residency{items, local, groups})
	}
	return groups, err
}

// checkResident refuses a cooperative launch whose groups could not all run at once. The driver would too, but without
// the numbers, and in a capture only at its end.
func (k *Kernel) checkResident(l *backend.Launch) error {
	items, local := l.Group[0]*l.Group[1]*l.Group[2], l.Shared
	for i := range l.Args {
		if l.Args[i].Kind == backend.ArgLocal {
			local += l.Args[i].Size
		}
	}
	most, err := k.residentGroups(items, local)
	if groups := l.Groups[0] * l.Groups[1] * l.Groups[2]; err == nil && groups > most {
		return errclass.Invalidf("the cooperative grid has %d groups of %d items, and only %d can be resident "+
			"at once; size it by ResidentGroups, and have each item loop", groups, items, most)
	}
	return err
}
