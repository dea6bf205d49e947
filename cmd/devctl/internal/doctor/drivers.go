package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/load"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// checkDrivers reports whether every backend that cfg asks for is there.
func (r *Report) checkDrivers(cfg config.Config, listing devmgr.Listing) (present bool) {
	present = true
	hasCUDA := false
	for _, b := range listing.Backends {
		driver, err := selection.NewMachine(cfg).Driver(b.Name)
		if err != nil {
			asked := asksFor(cfg, b.Name)
			r.addError(b.Name, failedIf(asked), err, "")
			present = present && !asked
			continue
		}
		r.add(b.Name, OK, fmt.Sprintf("version %s, %s", b.Version, ui.Count(len(driver.Devices()), "device")), "")
		own := slices.DeleteFunc(slices.Clone(listing.Devices), func(d devmgr.ListedDevice) bool {
			return d.Backend != b.Name
		})
		switch {
		case takes(driver, backend.LanguageCUDA):
			hasCUDA = true
			r.checkNVIDIALibraries(own)
		case takes(driver, backend.LanguageOpenCL) && hasCUDA:
			r.checkRegistration(own)
		}
		r.checkPassedOver(b.Name, driver)
	}
	return present
}

func takes(driver backend.Driver, language backend.Language) bool {
	return slices.ContainsFunc(driver.Devices(), func(d backend.DeviceInfo) bool { return d.Language == language })
}

// checkPassedOver tells what a driver that works has left out.
func (r *Report) checkPassedOver(name string, driver backend.Driver) {
	if d, ok := driver.(interface{ PassedOver() []*backend.Error }); ok {
		for _, problem := range d.PassedOver() {
			r.add(name+" platform", Remark, problem.Cause, problem.Hint)
		}
	}
}

func asksFor(cfg config.Config, name string) bool {
	if len(cfg.Devices.List) == 0 {
		return cfg.Backend == name
	}
	return slices.ContainsFunc(cfg.Devices.List, func(s config.Selector) bool {
		return cmp.Or(s.Backend, cfg.Backend) == name
	})
}

func failedIf(needed bool) Status {
	if needed {
		return Failed
	}
	return Remark
}

func (r *Report) checkNVIDIALibraries(viaCUDA []devmgr.ListedDevice) {
	selected := slices.ContainsFunc(viaCUDA, func(d devmgr.ListedDevice) bool { return d.Selected })
	if version, err := cuda.CompilerVersion(); err != nil {
		r.addError("nvrtc", failedIf(selected), err, "")
	} else {
		r.add("nvrtc", OK, "version "+version, "")
	}
	if version, err := load.DriverVersion(); err != nil {
		r.add("nvml", Remark, fmt.Sprintf("%v, so devctl cannot show utilisation or other processes", err), "")
	} else {
		r.add("nvml", OK, "driver version "+cmp.Or(version, "unknown"), "")
	}
}

// checkRegistration covers what the backend cannot see: one vendor's OpenCL works, and NVIDIA's is missing.
func (r *Report) checkRegistration(viaOpenCL []devmgr.ListedDevice) {
	if !slices.ContainsFunc(viaOpenCL, func(d devmgr.ListedDevice) bool { return d.SameAs != "" }) {
		r.add("opencl gpus", Remark,
			"OpenCL shows none of CUDA's GPUs, so NVIDIA's OpenCL driver is absent or not registered",
			"to use them through OpenCL, put the line libnvidia-opencl.so.1 in /etc/OpenCL/vendors/nvidia.icd")
	}
}
