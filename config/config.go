// Package config turns YAML and GPUYARD_* environment variables into a validated [Config].
//
// Every key is optional, and a variable overrides the file: GPUYARD_POOL_MAX sets pool.max, and so on. Reading is
// tolerant of how a file was saved and strict about what it says: an unknown key or a doubtful value is an error that
// gives the file, the line and a suggestion. docs/configuration.md is the reference.
//
// Every function is safe to call from any goroutine, and none touches a GPU driver.
package config

// FileVariable is the environment variable in which devctl and the examples look for the name of a configuration
// file. [Load] does not consult it; to follow the convention, call Load(os.Getenv(FileVariable)).
const FileVariable = "GPUYARD_CONFIG"

// Values of [Config.Backend]. All but BackendAuto are also values of [Selector.Backend].
const (
	BackendAuto   = "auto" // each physical GPU once, else OpenCL CPU devices, else host devices
	BackendCUDA   = "cuda"
	BackendOpenCL = "opencl"
	BackendHost   = "host" // the CPU, in pure Go
)

// Values of [Config.Wait].
const (
	WaitAuto  = "auto"  // spin briefly, then sleep
	WaitSpin  = "spin"  // lowest latency, at the cost of a core for each waiter
	WaitSleep = "sleep" // leave the core to other work
)

// Values of [Pool.Growth].
const (
	GrowthAuto  = "auto"  // pages where the device can map them, but slabs on a GPU beside MPI or UCX
	GrowthPages = "pages" // map pages into one reserved address range
	GrowthSlabs = "slabs" // plain driver allocations, which CUDA IPC and CUDA-aware MPI need
)

// Values of [Copy.Route].
const (
	RouteAuto   = "auto"   // peer to peer where that is proved to work, else staged
	RoutePeer   = "peer"   // straight from one device to the other
	RouteStaged = "staged" // through pinned host memory
)

// Values of [Kernels.Cache] that do not name a directory.
const (
	CacheAuto = "auto" // a directory in the user's cache
	CacheOff  = "off"  // keep nothing on disk
)

// Limits on a configuration. Anything past one is refused.
const (
	MaxSplit       = 64      // logical devices for each selected one
	MaxQueues      = 1024    // entries in queues
	MaxHostDevices = 1024    // devices of the host backend
	MaxFileBytes   = 1 << 20 // size of a file
	MaxNesting     = 16      // depth of a file's YAML, aliases followed
)

// Config describes the devices that a process uses and how it uses them. The zero value is not valid: start from
// [Default]. It marshals to JSON and YAML with the keys of the file, and [Parse] reads either back.
type Config struct {
	Backend string  `json:"backend"  yaml:"backend"` // one of the Backend constants
	Devices Devices `json:"devices"  yaml:"devices"` // which devices to open
	Split   int     `json:"split"    yaml:"split"`   // logical devices for each selected one

	// RanksPerDevice is how many processes use each device, and so divide a Pool.Max or Pool.Initial that is a share. If
	// it is 0, the ranks of a parallel job find out, and any other process takes 1.
	RanksPerDevice int `json:"ranks_per_device" yaml:"ranks_per_device"`

	// DevicesPerRank is how many devices a rank takes when Devices.LocalRank is set. If it is 0, the rank takes one.
	DevicesPerRank int `json:"devices_per_rank" yaml:"devices_per_rank"`

	Queues   []string `json:"queues"   yaml:"queues,flow"` // queues made on every device
	Wait     string   `json:"wait"     yaml:"wait"`        // one of the Wait constants
	Debug    bool     `json:"debug"    yaml:"debug"`       // check for overruns and unwritten memory, at a cost in speed
	Pool     Pool     `json:"pool"     yaml:"pool"`
	Pinned   Pinned   `json:"pinned"   yaml:"pinned"`
	Host     Host     `json:"host"     yaml:"host"`
	Copy     Copy     `json:"copy"     yaml:"copy"`
	Kernels  Kernels  `json:"kernels"  yaml:"kernels"`
	Timeline Timeline `json:"timeline" yaml:"timeline"`
	MPI      MPI      `json:"mpi"      yaml:"mpi"`
}

// MPI configures the job that group.World spans.
type MPI struct {
	// Library is the name or the path of MPI's shared library. If it is empty, the launcher tells which to load.
	Library string `json:"library" yaml:"library"`
	// Timeout is the seconds for which a rank that another waits for may give no sign of life; 10 if it is 0. A rank
	// that is only slow or busy gives signs of life.
	Timeout int `json:"timeout" yaml:"timeout"`
}

// Pool configures each device's pool of device memory. A share is of that device's memory.
type Pool struct {
	Initial Size   `json:"initial" yaml:"initial"` // reserved when the device opens
	Max     Size   `json:"max"     yaml:"max"`     // the most that is ever reserved
	Growth  string `json:"growth"  yaml:"growth"`  // one of the Growth constants
	// Log, unless empty, names a file that records every allocation. It may hold {rank}, {pid} and {device}.
	Log   string `json:"log"   yaml:"log"`
	Sites bool   `json:"sites" yaml:"sites"` // record the call site of each allocation
}

// Pinned configures each device's pool of page-locked host memory. A share is of the host's memory. Both sizes are
// lowered where the pools of all the node's devices and ranks would not fit in it together.
type Pinned struct {
	Initial Size `json:"initial" yaml:"initial"` // reserved when the device opens
	Max     Size `json:"max"     yaml:"max"`     // the most that is ever reserved
}

// Host configures the devices of the host backend.
type Host struct {
	Devices int  `json:"devices" yaml:"devices"` // how many there are
	Memory  Size `json:"memory"  yaml:"memory"`  // of each one; bytes, never a share
}

// Copy configures copies between devices.
type Copy struct {
	Route string `json:"route" yaml:"route"` // one of the Route constants
}

// Kernels configures every kernel build.
type Kernels struct {
	Cache   string            `json:"cache"   yaml:"cache"`   // CacheAuto, CacheOff or a directory
	Defines map[string]string `json:"defines" yaml:"defines"` // preprocessor macros; names keep their case
	Include []string          `json:"include" yaml:"include"` // directories searched by #include
}

// Timeline configures the recording of what ran when.
type Timeline struct {
	// File, unless empty, names the trace to record. It may hold {rank}, {pid} and {device}.
	File  string `json:"file"  yaml:"file"`
	Spans int    `json:"spans" yaml:"spans"` // the most spans in flight; further ones are dropped and counted
}

// Default returns what configs/default.yaml says, ignoring the environment. The caller owns its slices and its map.
func Default() Config {
	return Config{
		Backend:  BackendAuto,
		Split:    1,
		Queues:   []string{"compute", "copy"},
		Wait:     WaitAuto,
		Pool:     Pool{Max: Percent(90), Growth: GrowthAuto},
		Pinned:   Pinned{Max: Percent(25)},
		Host:     Host{Devices: 2, Memory: Bytes(4 << 30)},
		Copy:     Copy{Route: RouteAuto},
		Kernels:  Kernels{Cache: CacheAuto, Defines: map[string]string{}, Include: []string{}},
		Timeline: Timeline{Spans: 65536},
	}
}
