package devmgr

import (
	"slices"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/backends"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// Listing is every device on this machine, and which of them a configuration selects.
type Listing struct {
	Devices  []ListedDevice  `json:"devices"`
	Backends []BackendStatus `json:"backends"`
	Notes    []string        `json:"notes"` // as Manager.Notes would give them
}

// ListedDevice is a device as one backend sees it.
type ListedDevice struct {
	Info
	Selected bool `json:"selected"`
	// SameAs names an earlier entry, such as "cuda:0", that is the same card. It is empty if there is none.
	SameAs string `json:"same_as"`
}

// BackendStatus says whether a backend can be used.
type BackendStatus struct {
	Name      string `json:"name"`
	Available bool   `json:"available"`
	Version   string `json:"version"`
	Problem   string `json:"problem"` // why it is not available, and what to do about it
}

// List loads every driver and makes no context. If the configuration selects a device that is absent, or limits
// that do not fit, it returns the error that Open would, beside a listing that is whole all the same.
func List(cfg config.Config) (Listing, error) {
	if err := cfg.Validate(); err != nil {
		return Listing{}, wrap("List", err)
	}
	machine := selection.NewMachine(cfg)
	plans, err := machine.Plan()
	listing := Listing{Devices: []ListedDevice{}, Notes: append([]string{}, machine.Notes()...)}
	var seen []selection.Device
	for _, name := range backends.Names() {
		driver, problem := machine.Driver(name)
		if problem != nil {
			listing.Backends = append(listing.Backends, BackendStatus{Name: name, Problem: problem.Error()})
			continue
		}
		listing.Backends = append(listing.Backends, BackendStatus{Name: name, Available: true, Version: driver.Version()})
		for _, c := range selection.DevicesOf(driver) {
			index := slices.IndexFunc(plans, func(p selection.Plan) bool { return p.Is(c) })
			listed := ListedDevice{Info: describe(c.Info, index), Selected: index >= 0}
			if earlier := slices.IndexFunc(seen, c.SameCard); earlier >= 0 {
				listed.SameAs = seen[earlier].String()
			}
			listing.Devices, seen = append(listing.Devices, listed), append(seen, c)
		}
	}
	return listing, wrap("List", err)
}
