// Package selection decides which devices a configuration opens, and how large their pools may grow. It makes no
// context.
package selection

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/host"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/backends"
)

// Machine is this machine as one configuration sees it. It loads a driver only when a choice depends on it, and is not
// safe for concurrent use.
type Machine struct {
	cfg             config.Config
	hostMemory      int64         // within the control group's limit
	patience        time.Duration // with ranks that have yet to say which card they use
	drivers         map[string]backend.Driver
	notes, warnings []string
}

// NewMachine takes a valid configuration. Each Machine has host devices of its own.
func NewMachine(cfg config.Config) *Machine {
	return &Machine{
		cfg: cfg, hostMemory: host.TotalMemory(), patience: 5 * time.Second, drivers: map[string]backend.Driver{},
		warnings: cfg.Warnings(),
	}
}

// Driver loads the backend that has this name in the table.
func (m *Machine) Driver(name string) (backend.Driver, error) {
	if m.drivers[name] == nil {
		o := host.Options{Devices: m.cfg.Host.Devices, Memory: m.cfg.Host.Memory.Of(0), GatesOpenElsewhere: true}
		driver, err := backends.Named(name).Load(o)
		if err != nil {
			return nil, err
		}
		m.drivers[name] = driver
	}
	return m.drivers[name], nil
}

// Notes says in words how [Machine.Plan] made its choices.
func (m *Machine) Notes() []string { return m.notes }

// Warnings lists what is probably not as the user meant, in the configuration and in what [Machine.Plan] made of it.
func (m *Machine) Warnings() []string { return m.warnings }

func (m *Machine) note(text string) { m.notes = appendNew(m.notes, text) }

func (m *Machine) warn(text string) { m.warnings = appendNew(m.warnings, text) }

func appendNew(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

// Device is a device that could be opened.
type Device struct {
	Driver backend.Driver
	Info   backend.DeviceInfo
}

// DevicesOf lists all of a driver's devices.
func DevicesOf(driver backend.Driver) (all []Device) {
	for _, info := range driver.Devices() {
		all = append(all, Device{driver, info})
	}
	return all
}

// String names the device as a configuration would, as in "cuda:0".
func (d Device) String() string { return fmt.Sprintf("%s:%d", d.Info.Backend, d.Info.Ordinal) }

// Is reports whether both are the same device of the same driver.
func (d Device) Is(other Device) bool {
	return d.Driver == other.Driver && d.Info.Ordinal == other.Info.Ordinal
}

// SameCard reports whether both are the same hardware, perhaps through two drivers. It trusts UUIDs first, since the
// slices of a partitioned card share its PCI address.
func (d Device) SameCard(other Device) bool {
	a, b := d.Info, other.Info
	switch {
	case d.Is(other):
		return true
	case !a.GPU || !b.GPU:
		return false
	case a.UUID != "" && b.UUID != "":
		return a.UUID == b.UUID
	}
	return a.PCI != "" && a.PCI == b.PCI && (a.Backend != b.Backend || a.Platform != b.Platform)
}

func distinctGPUs(all []Device) (gpus []Device) {
	for _, d := range all {
		if d.Info.GPU && !slices.ContainsFunc(gpus, d.SameCard) {
			gpus = append(gpus, d)
		}
	}
	return gpus
}
