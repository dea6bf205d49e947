// Package selection decides which devices a configuration opens, and how large their pools may grow. It makes no
// context.
package selection

import (
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/backend/host"
	"github.com/gpuyard/gpuyard/backend/opencl"
	"github.com/gpuyard/gpuyard/config"
)

// Backends names every backend, in order of preference.
var Backends = []string{backend.CUDA, backend.OpenCL, backend.Host}

// Machine is this machine as one configuration sees it. It loads a driver only when a choice depends on it, and is not
// safe for concurrent use.
type Machine struct {
	cfg   config.Config
	host  backend.Driver
	notes []string
}

// NewMachine takes a valid configuration. Each Machine has host devices of its own.
func NewMachine(cfg config.Config) *Machine {
	o := host.Options{Devices: cfg.Host.Devices, Memory: cfg.Host.Memory.Of(0), GatesOpenElsewhere: true}
	return &Machine{cfg: cfg, host: host.New(o)}
}

// Driver loads one of [Backends].
func (m *Machine) Driver(name string) (backend.Driver, error) {
	switch name {
	case backend.CUDA:
		return cuda.Load()
	case backend.OpenCL:
		return opencl.Load()
	}
	return m.host, nil
}

// Notes says in words how [Machine.Plan] made its choices.
func (m *Machine) Notes() []string { return m.notes }

func (m *Machine) note(text string) {
	if !slices.Contains(m.notes, text) {
		m.notes = append(m.notes, text)
	}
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
