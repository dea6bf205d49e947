// Package backends is the one table of backends. Other code asks it which there are, and asks a backend.DeviceInfo what
// a device can do.
package backends

import (
	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/backend/host"
	"github.com/gpuyard/gpuyard/backend/opencl"
)

// Backend is a row of the table.
type Backend struct {
	Name string // as configuration and reports spell it
	// Load gives the driver, and may block while its library starts. Only a simulated backend reads the options.
	Load func(host.Options) (backend.Driver, error)
	// Simulated means that each Load makes new devices, which no other process shares. They are the last resort.
	Simulated bool
	// OnlyGPUs means that whoever installed the driver expects a GPU, so that a failure to load it is worth telling.
	OnlyGPUs bool
}

// All lists the backends in order of preference. The caller must not change it.
var All = []Backend{
	{Name: backend.CUDA, OnlyGPUs: true, Load: func(host.Options) (backend.Driver, error) { return cuda.Load() }},
	{Name: backend.OpenCL, Load: func(host.Options) (backend.Driver, error) { return opencl.Load() }},
	{Name: backend.Host, Simulated: true, Load: func(o host.Options) (backend.Driver, error) { return host.New(o), nil }},
}

// Names gives the names of [All]. The caller owns the slice.
func Names() (names []string) {
	for _, b := range All {
		names = append(names, b.Name)
	}
	return names
}

// Named finds a backend. For any other name, such as "auto", it gives the zero Backend.
func Named(name string) Backend {
	for _, b := range All {
		if b.Name == name {
			return b
		}
	}
	return Backend{}
}
