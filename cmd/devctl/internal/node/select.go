// Package node describes a machine's devices: what each costs to open, and how they are connected.
package node

import (
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// Name gives a device as a configuration selects it, as in "cuda:0".
func Name(d devmgr.Info) string { return selectorOf(d).String() }

func selectorOf(d devmgr.Info) config.Selector {
	return config.Selector{Backend: d.Backend, Index: d.Ordinal}
}

// Only narrows cfg to one of the devices that it selects.
func Only(cfg config.Config, d devmgr.Info) config.Config {
	return selection.Narrow(cfg, selectorOf(d))
}

// Abilities gives all that the driver tells about a listed device.
func Abilities(cfg config.Config, d devmgr.Info) (backend.DeviceInfo, error) {
	driver, err := selection.NewMachine(cfg).Driver(d.Backend)
	if err != nil {
		return backend.DeviceInfo{}, err
	}
	return driver.Devices()[d.Ordinal], nil
}

// Selected gives a listing's selected devices in the configuration's order, each once however it is split.
func Selected(listing devmgr.Listing) (selected []devmgr.Info) {
	for _, d := range listing.Devices {
		if d.Selected {
			selected = append(selected, d.Info)
		}
	}
	slices.SortFunc(selected, func(a, b devmgr.Info) int { return a.Index - b.Index })
	return selected
}

// Light drops the settings that take memory at Open or slow calls down, which would distort a measurement.
func Light(cfg config.Config) config.Config {
	cfg.Pool.Initial, cfg.Pinned.Initial, cfg.Pool.Sites, cfg.Debug = config.Size{}, config.Size{}, false, false
	return cfg
}
