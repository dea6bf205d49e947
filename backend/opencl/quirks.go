//go:build cgo && unix

package opencl

import (
	"fmt"
	"strings"
)

const (
	poclPlatform    = "Portable Computing Language"
	rusticlPlatform = "rusticl"
	nvidiaPlatform  = "NVIDIA CUDA"
)

// quirks is where a device's driver needs other treatment than the specification's, and tells so only by its name.
type quirks struct {
	namesSlabs     bool // commands name slabs rather than sub-buffers; see entry.go
	aliasesViews   bool // unaligned views get buffers of their own rather than entries; see alias.go
	takesTurns     bool // launches of one kernel on different grids must not overlap; see turns.c
	crashesOnBoxes bool // in clEnqueueCopyBufferRect, given sub-buffers
	// callsKernelsWithArrays means that each group of a kernel that another calls has local arrays of its own.
	callsKernelsWithArrays bool
}

func quirksOf(p platform, cpu bool) quirks {
	pocl := p.name == poclPlatform
	return quirks{
		namesSlabs:     p.name == nvidiaPlatform,
		aliasesViews:   pocl && cpu,
		takesTurns:     pocl && cpu && poclRelease(p.version) < 6,
		crashesOnBoxes: pocl,

		callsKernelsWithArrays: p.name == nvidiaPlatform,
	}
}

func (d *device) caveat() (why string, wrongResults bool) {
	switch {
	case d.platform.name == rusticlPlatform && strings.HasPrefix(d.info.Name, "llvmpipe"):
		return "it stops a kernel's loops after 65,535 turns, with no error", true
	case !d.cpu && !d.info.GPU:
		return "it is neither a GPU nor a CPU, and may be an emulator", false
	}
	return "", false
}

// poclRelease is the major number of PoCL's own version. It is 0 for the old ones that spell their name otherwise.
func poclRelease(platformVersion string) (major int) {
	_, release, _ := strings.Cut(platformVersion, " PoCL ")
	_, _ = fmt.Sscanf(release, "%d", &major) // a failure leaves 0
	return major
}
