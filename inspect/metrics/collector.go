// Package metrics describes a manager's devices to Prometheus. It starts no server: register the collector in your
// own. docs/inspect.md lists the metrics.
package metrics

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gpuyard/gpuyard/devmgr"
)

// metric is one family, and how to read its value from a snapshot.
type metric[S any] struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(S) int64
}

// newMetric makes a counter if the name ends as a counter's must, and else a gauge.
func newMetric[S any](name, help string, labels []string, value func(S) int64) metric[S] {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return metric[S]{prometheus.NewDesc("gpuyard_"+name, help, labels, nil), kind, value}
}

var (
	infoLabels   = []string{"device", "backend", "ordinal", "name", "uuid", "pci"}
	deviceLabels = []string{"device"}
	poolLabels   = []string{"device", "pool"}
	queueLabels  = []string{"device", "queue"}
)

var infoMetrics = []metric[devmgr.Info]{
	newMetric("device_info", "Always 1. Its labels say which device an index stands for.", infoLabels,
		func(devmgr.Info) int64 { return 1 }),
}

var deviceMetrics = []metric[devmgr.Stats]{
	newMetric("driver_calls_total", "Calls into the backend.", deviceLabels,
		func(s devmgr.Stats) int64 { return s.DriverCalls }),
	newMetric("driver_allocations_total", "Calls into the backend that asked for memory.", deviceLabels,
		func(s devmgr.Stats) int64 { return s.DriverAllocations }),
	newMetric("contexts_created_total", "Contexts made for the physical device.", deviceLabels,
		func(s devmgr.Stats) int64 { return s.ContextsCreated }),
	newMetric("queues_created_total", "Queues made.", deviceLabels,
		func(s devmgr.Stats) int64 { return s.QueuesCreated }),
	newMetric("pool_waits_total", "Waits of one queue for another over memory that was still in use.", deviceLabels,
		func(s devmgr.Stats) int64 { return s.PoolWaits }),
	newMetric("order_waits_total", "Waits of one queue for another that used the same bytes.", deviceLabels,
		func(s devmgr.Stats) int64 { return s.OrderWaits }),
}

var poolMetrics = []metric[devmgr.PoolStats]{
	newMetric("pool_live_bytes", "Memory in buffers that are not freed.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Live }),
	newMetric("pool_peak_live_bytes", "The most memory that has been live.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.PeakLive }),
	newMetric("pool_reserved_bytes", "Memory held from the driver.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Reserved }),
	newMetric("pool_peak_reserved_bytes", "The most memory that has been held from the driver.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.PeakReserved }),
	newMetric("pool_waiting_bytes", "Memory that is freed, but held by a queue, an export or a graph.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Waiting }),
	newMetric("pool_largest_free_bytes", "The largest request that fits with no driver call.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.LargestFree }),
	newMetric("pool_limit_bytes", "The most memory that the pool may hold.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Limit }),
	newMetric("pool_buffers", "Buffers that are not freed.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Buffers }),
	newMetric("pool_sealed", "1 if the pool is sealed, else 0.", poolLabels,
		func(p devmgr.PoolStats) int64 { return oneIf(p.Sealed) }),
	newMetric("pool_allocations_total", "Allocations.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Allocations }),
	newMetric("pool_misses_total", "Allocations that had to call the driver.", poolLabels,
		func(p devmgr.PoolStats) int64 { return p.Misses }),
}

// namesakes sums a device's queues of one name, since nothing else that lasts tells them apart.
type namesakes struct{ open, failed, depth int64 }

var queueMetrics = []metric[namesakes]{
	newMetric("queues_open", "Open queues of this name.", queueLabels,
		func(n namesakes) int64 { return n.open }),
	newMetric("queues_failed", "Open queues of this name that have failed.", queueLabels,
		func(n namesakes) int64 { return n.failed }),
	newMetric("queue_depth", "Commands not known to be complete, on all queues of this name.", queueLabels,
		func(n namesakes) int64 { return n.depth }),
}

type collector struct{ devices []*devmgr.Device }

// NewCollector makes a collector that reads m at each scrape, and does no work in between. It is safe across
// goroutines, and after m is closed. Registering it fails if m is nil.
//
// To register several managers in one registry, give each a label with [prometheus.WrapRegistererWith].
func NewCollector(m *devmgr.Manager) prometheus.Collector {
	if m == nil {
		return collector{}
	}
	return collector{m.Devices()}
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	if len(c.devices) == 0 {
		out <- prometheus.NewInvalidDesc(fmt.Errorf("metrics: %w: the manager is not from devmgr.Open",
			devmgr.ErrInvalid))
		return
	}
	describe(out, infoMetrics)
	describe(out, deviceMetrics)
	describe(out, poolMetrics)
	describe(out, queueMetrics)
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, d := range c.devices {
		info, queues, stats := d.Info(), d.QueueStats(), d.Stats()
		index := strconv.Itoa(info.Index)
		collect(out, infoMetrics, info, index, info.Backend, strconv.Itoa(info.Ordinal),
			validText(info.Name), validText(info.UUID), validText(info.PCI))
		collect(out, deviceMetrics, stats, index)
		collect(out, poolMetrics, stats.Device, index, "device")
		collect(out, poolMetrics, stats.Pinned, index, "pinned")
		for name, sums := range byName(queues) {
			collect(out, queueMetrics, sums, index, name)
		}
	}
}

func describe[S any](out chan<- *prometheus.Desc, metrics []metric[S]) {
	for _, m := range metrics {
		out <- m.desc
	}
}

func collect[S any](out chan<- prometheus.Metric, metrics []metric[S], snapshot S, labels ...string) {
	for _, m := range metrics {
		sample, err := prometheus.NewConstMetric(m.desc, m.kind, float64(m.value(snapshot)), labels...)
		if err != nil {
			sample = prometheus.NewInvalidMetric(m.desc, err)
		}
		out <- sample
	}
}

func byName(queues []devmgr.QueueStats) map[string]namesakes {
	all := map[string]namesakes{}
	for _, q := range queues {
		name := validText(q.Name)
		sums := all[name]
		all[name] = namesakes{sums.open + 1, sums.failed + oneIf(q.Failed), sums.depth + q.Depth}
	}
	return all
}

// validText keeps one odd name from failing the whole scrape: Prometheus takes only UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
