package builtin

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/compile"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// Bytes is a buffer as the kernels that only move or compare elements see it.
type Bytes = devmgr.Buffer[byte]

//go:embed groups.cl
var groupsText string

// program is the kernels that one job needs and no others, since a first call waits while they are built.
type program struct {
	name, text string
	kernels    []string
	onHost     func(variant) map[string]devmgr.GoKernel
}

// numberKind says how the bits of a number are read. The values are those of groups.cl.
type numberKind int

const (
	unsigned numberKind = iota
	signed
	floating
)

// variant is what a program is compiled for. Each program sets only the fields that it needs.
type variant struct {
	group, tile int // the work items in a group, and the elements that it takes
	kind        numberKind
	numberSize  int // in bytes
	// An element that is only moved is so many words, each of wordSize bytes.
	wordSize, words int
}

// variantFor describes a type of number on a device.
func variantFor[T Number](d *devmgr.Device) variant {
	var zero T
	v := variant{group: groupOf(d), numberSize: int(unsafe.Sizeof(zero))}
	if (zero+1)/2 != 0 {
		v.kind = floating
	} else if zero-1 < 0 {
		v.kind = signed
	}
	return v
}

func groupOf(d *devmgr.Device) int { return groupFor(d.Info()) }

// moving gives v the widest words that elements of a size divide into, and that the buffers are aligned to.
func (v variant) moving(size int, buffers ...Bytes) variant {
	all := int64(size) | 8
	for _, b := range buffers {
		all |= engine.Of(b).Offset()
	}
	v.wordSize = int(all & -all)
	v.words = size / v.wordSize
	return v
}

func (v variant) tiles(n int) int { return (n + v.tile - 1) / v.tile }

func (v variant) groups(n int) devmgr.Grid { return devmgr.Range(n * v.group).Group(v.group) }

func (v variant) defines(info devmgr.Info) map[string]string {
	unsignedOf := map[int]string{0: "uint", 1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
	warps := "0"
	if v.group >= 32 && (info.Backend == config.BackendCUDA || strings.Contains(info.Platform, "NVIDIA")) {
		warps = "1"
	}
	return map[string]string{
		"GROUP": strconv.Itoa(v.group), "TILE": strconv.Itoa(v.tile), "KIND": strconv.Itoa(int(v.kind)),
		"BITS": unsignedOf[v.numberSize], "WORD": unsignedOf[v.wordSize], "WORDS": strconv.Itoa(v.words),
		"NVIDIA_WARPS": warps, compile.OwnKernels: "",
	}
}

// built is a device's programs.
type built struct {
	mu      sync.RWMutex
	kernels map[builtKey][]*devmgr.Kernel
}

type builtKey struct {
	*program
	*Call
	variant
}

// on gives the program's kernels in the order of their names. The first time for a variant, it blocks while they are
// built.
func (p *program) on(d *devmgr.Device, call *Call, v variant) ([]*devmgr.Kernel, error) {
	known, ok := engine.Of(d).Memo.Load(memoKey[built]{})
	if !ok {
		known, _ = engine.Of(d).Memo.LoadOrStore(memoKey[built]{}, &built{kernels: map[builtKey][]*devmgr.Kernel{}})
	}
	b, key := known.(*built), builtKey{p, call, v}
	b.mu.RLock()
	kernels := b.kernels[key]
	b.mu.RUnlock()
	if kernels != nil {
		return kernels, nil
	}
	compiled, err := d.Build(devmgr.Source{
		Name: "gpuyard/" + p.name, OpenCL: groupsText + p.text, Go: p.onHost(v), Defines: v.defines(d.Info()),
	})
	if err != nil {
		return nil, err
	}
	for _, name := range p.kernels {
		k, err := compiled.Kernel(name)
		if err != nil {
			return nil, err
		}
		kernels = append(kernels, call.own(k))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kernels[key] = kernels
	return kernels, nil
}

// eachGroup yields the groups in a part of a Go kernel's range.
func eachGroup(p devmgr.Part) func(func(int) bool) {
	return func(yield func(int) bool) {
		for i := p.Lo[0] / p.Group[0]; i < p.Hi[0]/p.Group[0] && yield(i); i++ { //nolint:revive // yield is the body
		}
	}
}

// numberAt gives the bits of a number, for a Go kernel.
func (v variant) numberAt(numbers []byte, i int) uint64 {
	if v.numberSize == 4 {
		return uint64(*(*uint32)(unsafe.Pointer(&numbers[4*i])))
	}
	return *(*uint64)(unsafe.Pointer(&numbers[8*i]))
}

func (v variant) setNumber(numbers []byte, i int, bits uint64) {
	if v.numberSize == 4 {
		*(*uint32)(unsafe.Pointer(&numbers[4*i])) = uint32(bits)
	} else {
		*(*uint64)(unsafe.Pointer(&numbers[8*i])) = bits
	}
}

func (v variant) signBit() uint64 { return 1 << (8*v.numberSize - 1) }

// move copies one element, for a Go kernel.
func (v variant) move(dst []byte, to int, src []byte, from int) {
	size := v.wordSize * v.words
	copy(dst[to*size:][:size], src[from*size:])
}
