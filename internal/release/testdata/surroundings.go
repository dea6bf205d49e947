// Package snippet declares what the fragments of Go in docs/ take for granted.
package snippet

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/inspect"
	"github.com/gpuyard/gpuyard/inspect/metrics"
	"github.com/gpuyard/gpuyard/ops"
)

var (
	ctx                          context.Context
	m, manager                   *devmgr.Manager
	device                       *devmgr.Device
	q, queue                     *devmgr.Queue
	kernel                       *devmgr.Kernel
	buffer, face, field, halo    devmgr.Buffer[float32]
	n, nx, ny, nz, planes, steps int
	stream, address              uintptr
	release                      func()

	a, b struct {
		Compute, Copy *devmgr.Queue
		Edge, Halo    devmgr.Buffer[float32]
	}

	g                           *group.Group
	source                      devmgr.Source
	kernels                     []*devmgr.Kernel
	now, next                   *group.Array[float64]
	total, peak                 group.Buffers[float64]
	updateInterior, updateEdges func(i int, q *devmgr.Queue) error
	update                      func(i int, q *devmgr.Queue) error
	reduceWithNCCL              func([]devmgr.Native) error

	cfg       config.Config
	text      string
	spectrum  devmgr.Buffer[complex64]
	step      func() error
	makePlan  func(nx, ny int) error
	transform func(stream, in, out uintptr) error

	sendAndWait   func(address uintptr, n int) error
	exchangeHalos func(*devmgr.Manager)

	_, _    = errors.Join, ops.Sum[int]
	_       = os.Getenv
	_, _, _ = log.Print, http.Handle, inspect.Serve
	_, _, _ = prometheus.MustRegister, promhttp.Handler, metrics.NewCollector
)
