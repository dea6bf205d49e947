package node

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/load"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// Profile is all that is known of one device. What could not be learnt is nil.
type Profile struct {
	devmgr.Info
	MaxGroup  [3]int     `json:"max_group"`
	MaxGroups [3]int     `json:"max_groups"`
	Graphs    bool       `json:"graphs"`
	Link      Link       `json:"link"`
	Context   *Cost      `json:"context"`
	Load      load.Usage `json:"load"` // before the context was made
}

// Cost is what opening a device took: its context and the configured queues.
type Cost struct {
	Time         time.Duration `json:"open_ns"`
	HostMemory   *int64        `json:"host_bytes"`      // the growth of the process's resident memory
	DeviceMemory *int64        `json:"device_bytes"`    // as NVML tells
	Available    *int64        `json:"available_bytes"` // the device memory that was then left
}

// Describe opens the first device that cfg selects, to see what that costs. If it cannot, the error comes with a
// profile that lacks only the cost. With no such device, the profile is nil.
func Describe(cfg config.Config, progress func(string)) (*Profile, error) {
	// The job's limits may be meant for another device.
	plain := config.Default()
	plain.Backend, plain.Devices, plain.Host, plain.Queues = cfg.Backend, cfg.Devices, cfg.Host, cfg.Queues
	progress("loading the drivers")
	listing, err := devmgr.List(plain)
	if err != nil {
		return nil, err
	}
	d := Selected(listing)[0]
	limits, err := Abilities(plain, d)
	if err != nil {
		return nil, err
	}
	usage := load.Of(d)
	p := &Profile{
		Info: d, MaxGroup: limits.MaxGroup, MaxGroups: limits.MaxGroups, Graphs: limits.Graphs,
		Link: linkOf(pciDevices, d.PCI), Load: usage,
	}
	progress("opening " + d.String())
	p.Context, err = measureOpen(Only(plain, d), usage)
	return p, err
}

func measureOpen(cfg config.Config, before load.Usage) (*Cost, error) {
	resident, start := residentMemory(), time.Now()
	manager, err := devmgr.Open(cfg)
	if err != nil {
		return nil, err
	}
	cost := &Cost{Time: time.Since(start), HostMemory: growth(resident, residentMemory())}
	device := manager.Devices()[0]
	after := load.Of(device.Info())
	// In a container NVML gives the host's pids, and then only the change in the total tells.
	cost.DeviceMemory = growth(before.UsedMemory, after.UsedMemory)
	for _, process := range after.Processes {
		if process.PID == os.Getpid() && process.Memory != nil {
			cost.DeviceMemory = process.Memory
		}
	}
	available, err := device.AvailableMemory()
	if err == nil && available >= 0 {
		cost.Available = &available
	}
	return cost, errors.Join(err, manager.Close())
}

// growth is nil if either figure is, or if something else must have released memory meanwhile.
func growth(before, after *int64) *int64 {
	if before == nil || after == nil || *after < *before {
		return nil
	}
	return new(*after - *before)
}

// residentMemory is nil on systems other than Linux.
func residentMemory() *int64 {
	var total, resident int64
	if _, err := fmt.Sscan(readLine("/proc/self/statm"), &total, &resident); err != nil {
		return nil
	}
	return new(resident * int64(os.Getpagesize()))
}
