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
}

// Program is loaded code. It is safe across goroutines.
type Program interface {
	// Binary is what Context.Load takes to load the program again; nil if the backend has no such form.
	Binary() ([]byte, error)
	// Kernel finds a kernel, ready to launch with no further loading. An unknown name matches ErrNotFound.
	Kernel(name string) (Kernel, error)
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
	LocalMemory   int64  // bytes that a group takes before any local argument
	// Params is nil if the driver does not even tell their number.
	Params []ParamInfo
}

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
	Args   []Arg
	Values []byte
	Shared int64 // bytes of dynamic shared memory for a native CUDA kernel, which has no local arguments
	// Cooperative has all the groups run at once, so that they may wait for each other. It is set only for a kernel in
	// CUDA C++.
	Cooperative bool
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
