package devmgr

import (
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// Info describes a device. Sizes are in bytes.
type Info struct {
	// Index is the device's place in Manager.Devices. In a Listing it is that of the first device made of it, or -1.
	Index        int    `json:"index"`
	Backend      string `json:"backend"` // "cuda", "opencl" or "host"
	Ordinal      int    `json:"ordinal"` // the backend's number for it, as in "cuda:0"
	Name         string `json:"name"`
	Platform     string `json:"platform"`  // OpenCL's; else empty
	UUID         string `json:"uuid"`      // empty if the driver does not tell
	PCI          string `json:"pci"`       // likewise
	NUMANode     int    `json:"numa_node"` // -1 if the system does not tell
	Architecture string `json:"architecture"`
	Driver       string `json:"driver"`    // its version
	GPU          bool   `json:"gpu"`       // false for the host's cores, and for an accelerator of another kind
	Exclusive    bool   `json:"exclusive"` // its compute mode admits one process or none
	Doubles      bool   `json:"doubles"`   // kernels may use double
	Units        int    `json:"units"`     // multiprocessors, compute units or cores

	Memory        int64 `json:"memory_bytes"`         // of the whole device, however it is split
	MaxAllocation int64 `json:"max_allocation_bytes"` // of one buffer, on a pool that grows by slabs
	Alignment     int64 `json:"alignment_bytes"`      // that OpenCL needs of a view to give it to Do or Export
	PageSize      int64 `json:"page_bytes"`           // 0 if the pool can only grow by slabs
	LocalMemory   int64 `json:"local_memory_bytes"`   // the most for one group
	MaxGroupItems int   `json:"max_group_items"`
}

// String gives the backend, the ordinal and the name, as in "cuda:0 NVIDIA H100".
func (i Info) String() string { return fmt.Sprintf("%s:%d %s", i.Backend, i.Ordinal, i.Name) }

func describe(d backend.DeviceInfo, index int) Info {
	return Info{
		Index: index, Backend: d.Backend, Ordinal: d.Ordinal, Name: d.Name, Platform: d.Platform, UUID: d.UUID,
		PCI: d.PCI, NUMANode: engine.NUMANode(d.PCI), Architecture: d.Architecture, Driver: d.Driver, GPU: d.GPU,
		Exclusive: d.Exclusive, Doubles: d.Doubles, Units: d.Units, Memory: d.Memory, MaxAllocation: d.MaxAllocation,
		Alignment: d.Alignment, PageSize: d.PageSize, LocalMemory: d.LocalMemory, MaxGroupItems: d.MaxGroupItems,
	}
}
