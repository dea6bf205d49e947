package backend

import "unsafe"

// Source is a program in the one language that a backend takes: OpenCL C, CUDA C++ or Go.
type Source struct {
	Name    string   // what the compiler's messages call Text
	Text    string   // OpenCL C on OpenCL, CUDA C++ on CUDA
	Options []string // for the compiler, one word each, such as "-DN=4" or "-I/some dir"
	Go      map[string]GoKernel

	// Headers are texts that #include finds by name, ahead of any directory. Only CUDA takes them.
	Headers map[string]string
	// Instances are kernels to instantiate, such as "k<float>", in CUDA C++.
	Instances []string
	// Kernels has, by name, those kernels of OpenCL C that the caller could read just as the driver will. Text then
	// leaves none of its own macros defined. Any other kernel runs only whole groups, and if it has local arrays, it
	// may take only aligned views.
	Kernels map[string]KernelText
}

// KernelText is the definition of a kernel in OpenCL C, with the source's own macros replaced.
type KernelText struct {
	// IgnoresGroups means that neither the kernel nor anything that it calls has local memory, a barrier, or a way to
	// tell its group.
	IgnoresGroups bool
	Params        []ParamText
	// Body is without its braces, and Pragmas are those that must come first in it. Only a kernel that heeds its groups
	// needs them.
	Pragmas, Body string
}

// ParamText is a parameter. Its Declaration would declare a variable of the same type and name too.
type ParamText struct{ Name, Declaration string }

// Translated is how a kernel that was translated from OpenCL C to CUDA C++ must be launched. Beyond its arguments it
// takes a struct of 24 bytes: the launch's Items, as a uint64 and two uint32, then a uint32 that is not 0 if any
// dimension has a Surplus, and Dims as a uint32.
type Translated struct {
	// Shared is the bytes at the start of dynamic shared memory that hold its local variables.
	Shared int64
	// IgnoresGroups is as in KernelText. The kernel sends its surplus items away.
	IgnoresGroups bool
}

// Program is loaded code. It is safe across goroutines.
type Program interface {
	// Binary is what Context.Load takes to load the program again; nil if the backend has no such form.
	Binary() ([]byte, error)
	// Kernel finds a kernel, ready to launch with no further loading. An unknown name matches ErrNotFound.
	Kernel(name string) (Kernel, error)
	// TranslatedKernel is Kernel for one that was translated from OpenCL C. Only CUDA has such kernels.
	TranslatedKernel(symbol string, t Translated) (Kernel, error)
	// Symbol is the name by which Kernel finds one of Source.Instances. It calls no driver. It is empty for any other
	// text, and for a program that Load made.
	Symbol(instance string) string
	// Variable gives the place of a variable in device memory, which lasts as long as the program. An unknown symbol
	// matches ErrNotFound.
	Variable(symbol string) (address uintptr, size int64, err error)
	// Resident is the most groups of a kernel of the program's context that the device runs at once, if each has so many
	// items and so many bytes of dynamic shared memory. A cooperative launch may have no more. Only CUDA tells.
	Resident(k Kernel, items int, shared int64) (groups int, err error)
	// Close releases the program and its kernels, whose launches have finished.
	Close() error
}

// Kernel is one entry point. Several queues may launch it at once.
type Kernel interface {
	// Info calls no driver.
	Info() KernelInfo
}

// KernelInfo is what the driver tells about a kernel.
type KernelInfo struct {
	MaxGroupItems int
	RequiredGroup [3]int // zero unless the source fixes the group's size
	Cluster       [3]int // zero unless the source has its groups run in clusters, of which the range must be made
	LocalMemory   int64  // bytes that a group takes before any local argument
	Ranges        RangeRule
	// Params is nil if the driver does not even tell their number.
	Params []ParamInfo
}

// RangeRule is what a kernel can do with a range that is not whole groups.
type RangeRule uint8

// The rules.
const (
	// WholeGroups is for a kernel that may depend on every item of its group. It needs groups that divide the range.
	WholeGroups RangeRule = iota
	// SkipsSurplus is for a kernel that takes a Launch.Surplus.
	SkipsSurplus
	// RunsSurplus is CUDA's own rule: the range is rounded up, and the kernel checks its bounds.
	RunsSurplus
)

// ParamInfo is what the driver tells about a parameter. What it does not tell is zero.
type ParamInfo struct {
	Name  string
	Type  string // as the source spells it, such as "float*"
	Kind  ArgKind
	Size  int
	Const bool // a pointer to const or constant memory
}

// ArgKind says how an argument is passed.
type ArgKind uint8

// The kinds of argument.
const (
	ArgValue ArgKind = iota + 1
	ArgBuffer
	// ArgLocal is memory that a group shares. On CUDA the parameter is a uint32: the argument's offset in dynamic
	// shared memory, a multiple of LocalAlignment.
	ArgLocal
)

// LocalAlignment is the alignment in bytes of a local argument.
const LocalAlignment = 32

// Arg is one argument of a launch.
type Arg struct {
	Kind ArgKind
	Ref  Ref   // of a buffer
	At   int   // where a value starts in Launch.Values; a multiple of 8
	Size int64 // in bytes, of the value, the buffer or the local memory
}

// Launch is one run of a kernel. Unused dimensions are 1.
type Launch struct {
	Kernel Kernel
	Dims   int
	Groups [3]int
	Group  [3]int
	// Surplus is how many items at the end of each dimension do not run, and are not counted in the size that the kernel
	// is told. It is less than Group, and zero unless the kernel SkipsSurplus.
	Surplus [3]int
	Args    []Arg
	Values  []byte
	Shared  int64 // bytes of dynamic shared memory for a native CUDA kernel, which has no local arguments
	// Cooperative has all the groups run at once, so that they may wait for each other. It is set only for a kernel in
	// CUDA C++.
	Cooperative bool
}

// Items is how many items run along a dimension.
func (l *Launch) Items(dim int) int { return l.Groups[dim]*l.Group[dim] - l.Surplus[dim] }

// SameGrid reports whether two launches run the same items in the same groups, with the same shared memory.
func (l *Launch) SameGrid(other *Launch) bool {
	return l.Dims == other.Dims && l.Groups == other.Groups && l.Group == other.Group && l.Surplus == other.Surplus &&
		l.Shared == other.Shared && l.Cooperative == other.Cooperative
}

// GoKernel runs the work items of one part of a launch on the host backend. Parts run in parallel. A panic fails the
// queue.
type GoKernel func(part Part, args []GoArg)

// Part is the work items from Lo up to Hi, a box of whole groups, in a launch of Size items.
type Part struct{ Lo, Hi, Size, Group [3]int }

// GoArg is an argument's bytes: a buffer's memory, a copy of a value, or scratch memory of the part's own.
type GoArg struct {
	Pointer unsafe.Pointer
	Size    int64
}
