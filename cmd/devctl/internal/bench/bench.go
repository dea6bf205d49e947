// Package bench times allocation from a device's pools against allocation from its driver.
package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/node"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// The values of Row.Memory.
const (
	Device = "device"
	Pinned = "pinned"
)

// batches is how many equal shares of the time are measured. The median's figure is kept.
const batches = 5

// Report is the times of an allocation and its free, for each device, kind of memory and size.
type Report struct {
	Rows    []Row    `json:"results"`
	Skipped []string `json:"skipped"` // sizes that did not fit, in words
}

// Row is one comparison.
type Row struct {
	Device   string  `json:"device"`
	Name     string  `json:"name"`
	Memory   string  `json:"memory"`
	Size     int64   `json:"size_bytes"`
	PooledNs float64 `json:"pooled_ns_per_pair"`
	RawNs    float64 `json:"raw_ns_per_pair"`
	Ratio    float64 `json:"ratio"` // raw over pooled
}

// Options says what to measure.
type Options struct {
	Sizes    []int64
	Time     time.Duration // for each figure
	Progress func(doing string)
}

// Run measures the devices that cfg selects, one after another, and blocks meanwhile.
func Run(ctx context.Context, cfg config.Config, o Options) (Report, error) {
	cfg = node.Light(cfg)
	o.Progress("loading the drivers")
	listing, err := devmgr.List(cfg)
	if err != nil {
		return Report{}, err
	}
	r := Report{Skipped: []string{}}
	for _, d := range node.Selected(listing) {
		o.Progress("opening " + d.String())
		// In turn, because a card in exclusive mode admits one context.
		rows, err := r.timePools(ctx, node.Only(cfg, d), o)
		if err == nil {
			err = timeDriver(ctx, cfg, d, rows, o)
		}
		if err != nil {
			return Report{}, err
		}
		r.Rows = append(r.Rows, rows...)
	}
	if len(r.Rows) == 0 {
		return Report{}, fmt.Errorf("no size fits: %s", r.Skipped[0])
	}
	return r, nil
}

func (r *Report) timePools(ctx context.Context, cfg config.Config, o Options) (rows []Row, err error) {
	manager, err := devmgr.Open(cfg)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, manager.Close()) }()
	d := manager.Devices()[0]
	q, err := d.NewQueue(devmgr.QueueOptions{Name: "bench"})
	if err != nil {
		return nil, err
	}
	for _, memory := range []string{Device, Pinned} {
		for _, size := range o.Sizes {
			row := Row{Device: node.Name(d.Info()), Name: d.Info().Name, Memory: memory, Size: size}
			o.Progress(row.subject() + ", pooled")
			row.PooledNs, err = timePair(ctx, o.Time, pooledPairs(q, memory, int(min(size, math.MaxInt))))
			if errors.Is(err, devmgr.ErrOutOfMemory) {
				r.Skipped = append(r.Skipped, fmt.Sprintf("%s: %v", row.subject(), errors.Unwrap(err)))
				continue
			} else if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func pooledPairs(q *devmgr.Queue, memory string, size int) func(int) error {
	alloc := devmgr.Alloc[byte]
	if memory == Pinned {
		alloc = devmgr.AllocPinned[byte]
	}
	return func(n int) error {
		for range n {
			b, err := alloc(q, size)
			if err == nil {
				err = b.Free()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// timeDriver completes rows.
func timeDriver(ctx context.Context, cfg config.Config, d devmgr.Info, rows []Row, o Options) (err error) {
	driver, err := selection.NewMachine(cfg).Driver(d.Backend)
	if err != nil {
		return err
	}
	raw, err := driver.Open(d.Ordinal)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, raw.Close()) }()
	for i := range rows {
		row, alloc := &rows[i], raw.Alloc
		if row.Memory == Pinned {
			alloc = raw.AllocPinned
		}
		o.Progress(row.subject() + ", raw")
		row.RawNs, err = timePair(ctx, o.Time, func(n int) error {
			for range n {
				memory, err := alloc(row.Size)
				if err == nil {
					err = raw.Free(memory)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", row.subject(), err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		row.Ratio = row.RawNs / row.PooledNs
	}
	return nil
}

func (r Row) subject() string {
	return fmt.Sprintf("%s of %s memory on %s", ui.Bytes(r.Size), r.Memory, r.Device)
}

// timePair gives the nanoseconds of one of the n pairs that a call of pairs makes, once a first has warmed it up.
func timePair(ctx context.Context, limit time.Duration, pairs func(n int) error) (float64, error) {
	if err := pairs(1); err != nil {
		return 0, err
	}
	var times []float64
	for range batches {
		var elapsed time.Duration
		done := 0
		// The clock is read after ever longer runs, so that reading it does not show.
		for start := time.Now(); elapsed <= limit/batches; elapsed = time.Since(start) {
			n := done/4 + 1
			if err := pairs(n); err != nil {
				return 0, err
			} else if ctx.Err() != nil {
				return 0, ctx.Err()
			}
			done += n
		}
		times = append(times, float64(elapsed)/float64(done))
	}
	slices.Sort(times)
	return times[batches/2], nil
}
