package cudadouble

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxDevices    = 64
	newestVersion = 13000
)

// Options describes the machine that the double pretends to be. The zero value has one sound device.
type Options struct {
	Devices int   // 1 to 64; 0 means 1
	Memory  int64 // of each device, which costs nothing until touched; 0 means 1 GiB
	// UUIDs and PCI replace the identities of the first devices. Otherwise device i has the UUID
	// "<i+1 as 8 hex digits>-d0b1-4e00-8000-000000000000" and the address "0000:<i+1 as 2 hex digits>:00.0".
	// MIG slices of one card repeat its address.
	UUIDs, PCI   []string
	Exclusive    []int // devices in exclusive mode that another process holds: opening them gives error 46
	Peers        Peers
	NoPages      bool // the devices cannot map pages
	PagesRefused bool // the devices claim to map pages, and then refuse to, as under WSL2
	Architecture int  // 0 means 90. Above that, the compiler is too old for the device, and gives PTX.

	// Version is the driver's; 0 means 13000, for CUDA 13.0. An older one lacks the newer functions, and gives error
	// 222 for the compiler's PTX.
	Version int
	Missing []string // symbols that the libraries lack
	Stub    bool     // every call gives error 34
	Absent  bool     // libcuda does not load, even where a real one is installed
	// RealCompiler leaves NVRTC to the machine. Its cubins load and have their symbols, but their kernels do nothing.
	RealCompiler bool

	// Env holds more "NAME=value" for the child. The double heeds CUDA_VISIBLE_DEVICES if it is set here, and the
	// probes then take the visible ordinals.
	Env []string
}

// Peers is how devices reach each other's memory.
type Peers int

// The kinds of peer access.
const (
	PeersWork    Peers = iota
	PeersNone          // the driver says that they cannot
	PeersDrop          // every call succeeds, but copies between devices move nothing
	PeersNamed         // between devices' mapped pages, only the copy calls that name both contexts work
	PeersNoPages       // they claim access, but opening mapped pages to a peer is not supported
)

func (o Options) version() int { return cmp.Or(o.Version, newestVersion) }

func (o Options) missing() []string {
	missing := slices.Clone(o.Missing)
	if o.version() < 12080 {
		missing = append(missing, "cuEventElapsedTime_v2")
	}
	if o.version() < 12040 {
		missing = append(missing, "cuFuncLoad", "cuFuncGetParamInfo")
	}
	return missing
}

// environment is how the options reach the library.
func (o Options) environment() []string {
	number := map[bool]int{true: 1}
	devices := cmp.Or(o.Devices, 1)
	env := []string{
		fmt.Sprint("CUDADOUBLE_DEVICES=", devices),
		fmt.Sprint("CUDADOUBLE_MEMORY=", cmp.Or(o.Memory, 1<<30)),
		fmt.Sprint("CUDADOUBLE_PEERS=", o.Peers),
		fmt.Sprint("CUDADOUBLE_STUB=", number[o.Stub]),
		fmt.Sprint("CUDADOUBLE_VERSION=", o.version()),
		fmt.Sprint("CUDADOUBLE_ARCHITECTURE=", cmp.Or(o.Architecture, 90)),
		fmt.Sprint("CUDADOUBLE_PAGES=", number[!o.NoPages]+number[o.PagesRefused]),
	}
	for i := range devices {
		uuid, pci := fmt.Sprintf("%08x-d0b1-4e00-8000-000000000000", i+1), fmt.Sprintf("0000:%02x:00.0", i+1)
		if i < len(o.UUIDs) {
			uuid = o.UUIDs[i]
		}
		if i < len(o.PCI) {
			pci = o.PCI[i]
		}
		// The driver spells addresses in capitals.
		env = append(env, fmt.Sprintf("CUDADOUBLE_DEVICE_%d=%s %s %d",
			i, uuid, strings.ToUpper(pci), number[slices.Contains(o.Exclusive, i)]))
	}
	return append(env, o.Env...)
}
