//go:build cgo && linux

package main

// #include "gpuyard.h"
import "C"

import (
	"fmt"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

var backends = map[string]int64{
	config.BackendCUDA:   C.GPUYARD_BACKEND_CUDA,
	config.BackendOpenCL: C.GPUYARD_BACKEND_OPENCL,
	config.BackendHost:   C.GPUYARD_BACKEND_HOST,
}

func (d *device) query(what int) (int64, error) {
	d.mu.Lock()
	if what == C.GPUYARD_LIVE_BYTES || what == C.GPUYARD_BUFFERS || what == C.GPUYARD_ALLOCATIONS {
		d.closeCachesLocked() // they would put these out
	}
	info, stats := d.Info(), d.Stats()
	stats.Device.Allocations += d.caches.hits
	d.mu.Unlock()
	values := map[int]int64{
		C.GPUYARD_BACKEND:            backends[info.Backend],
		C.GPUYARD_ORDINAL:            int64(info.Ordinal),
		C.GPUYARD_MEMORY_BYTES:       info.Memory,
		C.GPUYARD_CONTEXTS_CREATED:   stats.ContextsCreated,
		C.GPUYARD_DRIVER_CALLS:       stats.DriverCalls,
		C.GPUYARD_DRIVER_ALLOCATIONS: stats.DriverAllocations,
		C.GPUYARD_POOL_WAITS:         stats.PoolWaits,
	}
	for base, pool := range map[int]devmgr.PoolStats{0: stats.Device, C.GPUYARD_PINNED: stats.Pinned} {
		values[base+C.GPUYARD_LIVE_BYTES] = pool.Live
		values[base+C.GPUYARD_PEAK_LIVE_BYTES] = pool.PeakLive
		values[base+C.GPUYARD_RESERVED_BYTES] = pool.Reserved
		values[base+C.GPUYARD_PEAK_RESERVED_BYTES] = pool.PeakReserved
		values[base+C.GPUYARD_LIMIT_BYTES] = pool.Limit
		values[base+C.GPUYARD_BUFFERS] = pool.Buffers
		values[base+C.GPUYARD_ALLOCATIONS] = pool.Allocations
	}
	value, known := values[what]
	if !known {
		return 0, fmt.Errorf("%w: %d is nothing that gpuyard_query knows", devmgr.ErrInvalid, what)
	}
	return value, nil
}
