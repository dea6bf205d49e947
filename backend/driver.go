package backend

// The names of the backends, as configuration and reports spell them.
const (
	CUDA   = "cuda"
	OpenCL = "opencl"
	Host   = "host"
)

// Language is what a device's programs are written in.
type Language uint8

// The languages of the backends.
const (
	// LanguageGo is Go functions. Nothing is compiled, and Do has no handles to lend.
	LanguageGo Language = iota + 1
	LanguageOpenCL
	// LanguageCUDA is CUDA C++. Only its programs have templates, variables and cooperative launches.
	LanguageCUDA
)

// Driver is a loaded driver library. It is safe across goroutines and is never unloaded.
type Driver interface {
	// Version describes the driver for people, such as "13.0".
	Version() string
	// Devices lists the devices in ordinal order. It makes no context. The caller must not change the result.
	Devices() []DeviceInfo
	// Open makes a context that holds the one device with this ordinal, and touches no other device.
	Open(ordinal int) (Context, error)
}

// DeviceInfo is what a driver tells about a device without a context.
type DeviceInfo struct {
	Backend      string
	Ordinal      int
	Name         string
	Platform     string // the OpenCL platform's name, else empty
	UUID         string // lower-case 8-4-4-4-12 digits with no prefix; empty if unknown
	PCI          string // lower-case "0000:3b:00.0"; empty if unknown
	Architecture string // "sm_90", "OpenCL 3.0" or the CPU's GOARCH
	Driver       string // the version of the driver that serves this device
	GPU          bool   // false for the host's cores, and for an accelerator of another kind
	Exclusive    bool   // the compute mode admits one process or none
	Language     Language
	Doubles      bool
	Units        int

	Memory        int64
	MaxAllocation int64 // the largest size that Alloc takes
	Alignment     int64 // in bytes, of Ref.Base
	PageSize      int64 // the unit of Map; 0 if the device cannot map pages
	LocalMemory   int64 // the most bytes that a group may have
	MaxGroupItems int
	MaxGroup      [3]int
	MaxGroups     [3]int // the most groups along each dimension of a launch
	MaxPattern    int    // Fill takes patterns whose length is a power of two up to this
	// Backlog is about how many unfinished commands a queue takes, on a driver that then blocks the next one in a way
	// that holds up calls for other queues too. Otherwise it is 0.
	Backlog int

	// Unified means that events and pinned memory from any context of this driver work in every other, and that
	// kernels can address pinned memory.
	Unified bool
	// Graphs means that NewGraph and Replay work.
	Graphs bool
	// Intercepts means that Queue.Intercept works.
	Intercepts bool
	// CopiesAreVisible says that the host may watch pinned memory for the bytes of a copy that is not known to be complete.
	CopiesAreVisible bool
	// AliasesChunks means that Alias works.
	AliasesChunks bool
	// OpaqueMemory means that device memory has handles rather than addresses. Expose then takes only a Ref whose
	// Offset is 0, and a Copy within one window needs the same pitch on both sides.
	OpaqueMemory bool
	// WholeHandles means that Expose takes only a Ref that is all of its Memory, and gives that Memory's Handle.
	WholeHandles bool
	// IsolatesFailures means that a command that fails takes with it only its own queue and those that Wait for it.
	IsolatesFailures bool
	// UnderstatesGroupLimits means that a launch may succeed with a larger group than KernelInfo.MaxGroupItems.
	UnderstatesGroupLimits bool
	// AwaitSpins means that Await keeps a core busy, and finds no failure that Poll would miss.
	AwaitSpins bool
	// SharesHardwareQueues means that a shut gate may hold back any command that is enqueued after it, on any queue.
	// So no gate, of any driver, may depend on an event that this device has yet to be asked to record.
	SharesHardwareQueues bool

	// Caveat is empty, or says why the device is used only if it is named or there is no other.
	Caveat string
	// WrongResults means that the caveat is a wrong result with no error, so the device is used only if it is named.
	WrongResults bool
}

// Context is one device, opened. It is safe across goroutines. A call that needs what the device lacks, or that is
// given a handle of another context, returns an error that matches ErrRefused.
type Context interface {
	Allocator
	Events
	Timers

	// NewQueue makes an in-order queue that never synchronises with the driver's default one. A higher priority runs
	// sooner; 0 is the default, and values beyond the device's range are clamped to it.
	NewQueue(priority int) (Queue, error)
	// AdoptQueue wraps another library's in-order queue, which its owner may go on submitting to. Close leaves it to
	// the owner.
	AdoptQueue(native uintptr) (Queue, error)
	// IsCurrent reports whether the driver has a current context for each thread, and the caller's is this one.
	IsCurrent() bool
	// NewGraph makes a graph of at least one node, for this context's queues. It keeps nothing that the nodes point to
	// in Go memory, and runs nothing.
	NewGraph(nodes []Node) (Graph, error)
	// ReleaseForeign releases intercepted work that is complete, or will never run.
	ReleaseForeign(w ForeignWork) error

	// Compiler names everything besides the source that decides what Build makes: compiler, version and target.
	Compiler() (string, error)
	// Build compiles and loads a program. A fault in the source is a *BuildError.
	Build(src Source) (Program, error)
	// Load loads what Program.Binary returned, or PTX or a cubin on CUDA.
	Load(binary []byte) (Program, error)

	// Close releases the context. The caller has released all that it made with it.
	Close() error
}
