//go:build cgo && unix

package opencl

// #include "api.h"
import "C"

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Keys of cl_nv_device_attribute_query that Khronos's headers lack.
const (
	nvidiaBus    = 0x4008
	nvidiaSlot   = 0x4009
	nvidiaDomain = 0x400A
)

const amdQueries = "cl_amd_device_attribute_query"

// amdTopology is cl_device_topology_amd.
type amdTopology struct {
	kind                  uint32
	_                     [17]byte
	bus, device, function uint8
}

func pciOf(id C.cl_device_id, extensions []string) string {
	const format = "%04x:%02x:%02x.%x"
	if q := askDevice(id); slices.Contains(extensions, "cl_khr_pci_bus_info") {
		if at := value[[4]uint32](q, C.CL_DEVICE_PCI_BUS_INFO_KHR); q.err == nil {
			return fmt.Sprintf(format, at[0], at[1], at[2], at[3])
		}
	}
	if q := askDevice(id); slices.Contains(extensions, "cl_nv_device_attribute_query") {
		if bus, slot := value[uint32](q, nvidiaBus), value[uint32](q, nvidiaSlot); q.err == nil {
			domain := value[uint32](q, nvidiaDomain) // old drivers do not tell it, and it is nearly always 0
			return fmt.Sprintf(format, domain, bus, slot>>3, slot&7)
		}
	}
	if slices.Contains(extensions, amdQueries) {
		at := value[amdTopology](askDevice(id), C.CL_DEVICE_TOPOLOGY_AMD)
		if at.kind == C.CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD {
			address := fmt.Sprintf("%02x:%02x.%x", at.bus, at.device, at.function)
			return withDomain(os.DirFS("/sys/bus/pci/devices"), address)
		}
	}
	return ""
}

// withDomain completes the address of an AMD card, whose driver tells no domain, from the system's list of devices. It
// gives none if that has such a card in several domains, and takes the domain to be 0 if it has none.
func withDomain(devices fs.FS, address string) string {
	const amd = "0x1002"
	found := ""
	candidates, _ := fs.Glob(devices, "*:"+address) // the pattern is valid
	for _, candidate := range candidates {
		if vendor, _ := fs.ReadFile(devices, path.Join(candidate, "vendor")); strings.TrimSpace(string(vendor)) == amd {
			if found != "" {
				return ""
			}
			found = candidate
		}
	}
	return cmp.Or(found, "0000:"+address)
}
