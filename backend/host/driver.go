// Package host is a backend in pure Go that runs on the CPU. Its queues are asynchronous, its kernels are Go functions,
// and its memory lies outside the Go heap and costs nothing until it is touched.
package host

import (
	"math"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
)

const (
	alignment     = 256
	pageSize      = 2 << 20
	localMemory   = 256 << 10
	maxGroupItems = 1024
	maxPattern    = 128
)

// Options says what devices a driver has.
type Options struct {
	Devices int   // 1 if not positive
	Memory  int64 // the limit of each device in bytes; if not positive, the devices divide TotalMemory
	// GatesOpenElsewhere says that no caller opens the gates that its own commands wait behind, so that a queue may
	// hold it back whatever is shut. Otherwise a backlog that may be behind a gate has no bound.
	GatesOpenElsewhere bool
}

type driver struct {
	infos []backend.DeviceInfo
	used  []atomic.Int64 // bytes of each device, over all its contexts

	regions table[*backend.Memory, region]
	events  table[backend.Event, event]
	timers  table[backend.Timer, timer]
	handles atomic.Uintptr // the last event or timer made

	shutGates          atomic.Int64 // over all queues
	gatesOpenElsewhere bool
}

// New makes a driver that shares nothing with any other. It holds no memory or goroutine until it is used.
func New(o Options) backend.Driver {
	count := max(o.Devices, 1)
	memory := o.Memory
	if memory <= 0 {
		memory = TotalMemory() / int64(count)
	}
	d := &driver{infos: make([]backend.DeviceInfo, count), used: make([]atomic.Int64, count)}
	d.gatesOpenElsewhere = o.GatesOpenElsewhere
	for ordinal := range d.infos {
		d.infos[ordinal] = backend.DeviceInfo{
			Backend:       backend.Host,
			Ordinal:       ordinal,
			Name:          "Host CPU " + strconv.Itoa(ordinal),
			Architecture:  runtime.GOARCH,
			Driver:        d.Version(),
			Doubles:       true,
			Units:         runtime.GOMAXPROCS(0),
			Memory:        memory,
			MaxAllocation: memory,
			Alignment:     alignment,
			PageSize:      pageSize,
			LocalMemory:   localMemory,
			MaxGroupItems: maxGroupItems,
			MaxGroup:      [3]int{maxGroupItems, maxGroupItems, maxGroupItems},
			MaxGroups:     [3]int{math.MaxInt32, math.MaxInt32, math.MaxInt32},
			MaxPattern:    maxPattern,
			Unified:       true,

			Language:         backend.LanguageGo,
			IsolatesFailures: true,
		}
	}
	return d
}

func (d *driver) Version() string { return runtime.Version() }

func (d *driver) Devices() []backend.DeviceInfo { return d.infos }

func (d *driver) Open(ordinal int) (backend.Context, error) {
	if err := d.checkOrdinal("open", ordinal); err != nil {
		return nil, err
	}
	return &context{driver: d, limit: d.infos[ordinal].Memory, used: &d.used[ordinal]}, nil
}

func (d *driver) checkOrdinal(call string, ordinal int) error {
	if ordinal < 0 || ordinal >= len(d.infos) {
		return failure(backend.ErrNotFound, call, "there is no device %d among %d", ordinal, len(d.infos))
	}
	return nil
}
