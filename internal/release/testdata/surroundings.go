// Package snippet declares what the fragments of Go in docs/ take for granted.
package snippet

import (
	"context"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/inspect"
	"github.com/gpuyard/gpuyard/inspect/metrics"
)

var (
	ctx                          context.Context
	m, manager                   *devmgr.Manager
	device                       *devmgr.Device
	q, queue                     *devmgr.Queue
	kernel                       *devmgr.Kernel
	interior, edges              devmgr.Grid
	buffer, face, field, halo    devmgr.Buffer[float32]
	n, nx, ny, nz, planes, steps int
	stream, address              uintptr
	release                      func()

	a, b struct {
		Compute, Copy     *devmgr.Queue
		Field, Edge, Halo devmgr.Buffer[float32]
	}

	setUp         func(d *devmgr.Device, lo, hi int) error
	sendAndWait   func(address uintptr, n int) error
	exchangeHalos func(*devmgr.Manager)

	_, _, _ = log.Print, http.Handle, inspect.Serve
	_, _, _ = prometheus.MustRegister, promhttp.Handler, metrics.NewCollector
)
