package selection

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/backends"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/launcher"
)

// Replace has cfg select one device in place of its own.
func Replace(cfg config.Config, device config.Selector) config.Config {
	if cfg.Devices = (config.Devices{List: []config.Selector{device}}); device.Backend != "" {
		cfg.Backend = device.Backend
	}
	return cfg
}

// Narrow has cfg select only one of the devices that it selects. A rank has only one already, and keeps its share.
func Narrow(cfg config.Config, device config.Selector) config.Config {
	if cfg.Devices.LocalRank {
		return cfg
	}
	return Replace(cfg, device)
}

// offered is every device of a backend, or for auto, the best kind that there is.
func (m *Machine) offered(name string) ([]Device, error) {
	if name != config.BackendAuto {
		driver, err := m.Driver(name)
		if err != nil {
			return nil, fmt.Errorf("%w: the %s backend was asked for and is unavailable: %w (with backend: auto, "+
				"gpuyard takes what there is)", errclass.ErrNoDevice, name, err)
		}
		return DevicesOf(driver), nil
	}
	var found, simulated []Device
	var faults []string
	for _, b := range backends.All {
		driver, err := m.Driver(b.Name)
		switch {
		case err == nil && b.Simulated:
			simulated = append(simulated, DevicesOf(driver)...)
		case err == nil:
			found = append(found, DevicesOf(driver)...)
		case b.OnlyGPUs && !errors.Is(err, backend.ErrNotFound): // a driver that is merely absent is no news
			m.note(err.Error())
			faults = append(faults, err.Error())
		}
	}
	switch gpus, expected := distinctGPUs(found), launcher.ExpectedGPUs(); {
	case len(gpus) != 0:
		m.note("backend auto: using each GPU once, through CUDA where it can")
		return gpus, nil
	case expected != "":
		return nil, fmt.Errorf("%w: %s, yet this process sees no GPU (%s); to run on the CPU, set backend to opencl or "+
			"host", errclass.ErrNoDevice, expected, cmp.Or(strings.Join(faults, "; "), "devctl doctor says why"))
	case len(found) != 0:
		m.note("backend auto: no GPU was found, so using OpenCL's CPU devices; devctl doctor says why")
		return found, nil
	}
	m.note("backend auto: no CUDA or OpenCL device was found, so using the host backend; devctl doctor says why")
	return simulated, nil
}

// selected is the devices that the configuration names, or among which the ranks choose.
func (m *Machine) selected() ([]Device, error) {
	if list := m.cfg.Devices.List; len(list) != 0 {
		return m.listed(list)
	}
	all, err := m.offered(m.cfg.Backend)
	if err != nil {
		return nil, err
	}
	if gpus := distinctGPUs(all); len(gpus) != 0 {
		all = gpus
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: the %s backend has no devices", errclass.ErrNoDevice, m.cfg.Backend)
	}
	all = m.withoutCaveats(all)
	if i := slices.IndexFunc(all, func(d Device) bool { return d.Info.WrongResults }); i >= 0 {
		return nil, fmt.Errorf("%w: %s %q is not used, since %s; set backend to host, or name it in devices",
			errclass.ErrNoDevice, all[i], all[i].Info.Name, all[i].Info.Caveat)
	}
	return all, nil
}

// withoutCaveats leaves out the devices that have one, unless all do.
func (m *Machine) withoutCaveats(all []Device) []Device {
	sound := slices.DeleteFunc(slices.Clone(all), func(d Device) bool { return d.Info.Caveat != "" })
	if len(sound) == 0 {
		return all
	}
	for _, d := range all {
		if d.Info.Caveat != "" {
			m.note(fmt.Sprintf("leaving out %s %q: %s; name it in devices to use it", d, d.Info.Name, d.Info.Caveat))
		}
	}
	return sound
}

func (m *Machine) listed(list []config.Selector) (chosen []Device, err error) {
	for _, selector := range list {
		all, err := m.offered(cmp.Or(selector.Backend, m.cfg.Backend))
		if err != nil {
			return nil, err
		}
		d, err := match(selector, all)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(chosen, d.Is) {
			return nil, errclass.Invalidf("devices names %s twice; split makes several devices of one", d)
		}
		chosen = append(chosen, d)
	}
	return chosen, nil
}

func match(selector config.Selector, all []Device) (Device, error) {
	var matches []Device
	var names []string
	for index, d := range all {
		names = append(names, fmt.Sprintf("%d is %s %q", index, d, d.Info.Name))
		found := index == selector.Index
		if selector.UUID != "" {
			found = strings.HasPrefix(d.Info.UUID, selector.UUID)
		} else if selector.PCI != "" {
			found = d.Info.PCI == selector.PCI
		}
		if found && !slices.ContainsFunc(matches, d.SameCard) {
			matches = append(matches, d)
		}
	}
	switch len(matches) {
	case 0:
		return Device{}, fmt.Errorf("%w: nothing matches %q (%s); devctl list shows every device",
			errclass.ErrNoDevice, selector, strings.Join(names, ", "))
	case 1:
		return matches[0], nil
	}
	return Device{}, errclass.Invalidf("%q matches both %s and %s; give a whole UUID",
		selector, matches[0], matches[1])
}
