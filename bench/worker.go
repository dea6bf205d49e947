package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/inspect"
)

// A worker is gpuyard's contender. It answers the same requests as the programs in peers/.
type worker struct {
	backend string
	manager *devmgr.Manager
	device  *devmgr.Device
	queue   *devmgr.Queue
	kernels map[string]*devmgr.Kernel
	lanes   []*lane
	held    held
	scope   devmgr.Scope // owns held's buffers
	field   floatBuffer  // of heat
	rank    int          // after join
	heap    uint64       // at the last mark-heap
}

var verbs = map[string]func(*worker, arguments) (reply, error){
	"reset":       (*worker).reset,
	"pair":        (*worker).pair,
	"pinned-pair": (*worker).pinnedPair,
	"play":        (*worker).play,
	"each":        (*worker).each,
	"write":       (*worker).write,
	"clear":       (*worker).clear,
	"mark-heap":   (*worker).markHeap,
	"heap":        (*worker).heapPerBuffer,
	"crowd":       (*worker).crowd,
	"inspect":     (*worker).inspect,

	"wait":     (*worker).wait,
	"export":   (*worker).export,
	"hold":     (*worker).hold,
	"upload":   (*worker).upload,
	"download": (*worker).download,
	"pipeline": (*worker).pipeline,
	"burst":    (*worker).burst,
	"replay":   (*worker).replay,
	"cube":     (*worker).cube,
	"heat":     (*worker).heat,
	"spin":     (*worker).spin,

	"step":       (*worker).step,
	"unrepeated": (*worker).unrepeated,
	"long":       (*worker).long,
	"parts":      (*worker).parts,
	"number":     (*worker).number,
	"pin":        (*worker).pin,

	"sum":  (*worker).sum,
	"scan": (*worker).scan,
	"cg":   (*worker).cg,

	"join":       (*worker).join,
	"ranks-heat": (*worker).ranksHeat,
	"ranks-cg":   (*worker).ranksCG,

	"sort":    (*worker).sort,
	"select":  (*worker).selectHalf,
	"resize":  (*worker).resize,
	"md":      (*worker).md,
	"md-pool": (*worker).mdInPool,

	"record":         (*worker).record,
	"stop-recording": (*worker).stopRecording,
	"last-span":      (*worker).lastSpan,
}

// arguments is the words of a request after its verb.
type arguments []string

// number is 0 for a word that is absent.
func (a arguments) number(i int) (n int) {
	if i < len(a) {
		n, _ = strconv.Atoi(a[i])
	}
	return n
}

// serve answers requests until they end, or one fails.
func serve(o options, in io.Reader, out io.Writer) (err error) {
	w := &worker{backend: o.worker}
	if err = w.open(w.config()); err != nil {
		return err
	}
	if o.cpuProfile != "" {
		file, err := os.Create(o.cpuProfile)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if err = pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	info := w.device.Info()
	fmt.Fprintf(out, "%s%s, driver %s\n", greeting, info.Name, info.Driver)
	for requests := bufio.NewScanner(in); requests.Scan(); {
		verb, rest, _ := strings.Cut(requests.Text(), " ")
		if verbs[verb] == nil {
			return fmt.Errorf("unknown request %q", verb)
		}
		r, err := verbs[verb](w, strings.Fields(rest))
		if err != nil {
			return err
		}
		if r == nil {
			r = reply{}
		}
		if err = json.NewEncoder(out).Encode(r); err != nil {
			return err
		}
	}
	return w.close()
}

// config is the default but for the backend. It ignores the environment.
func (w *worker) config() config.Config {
	cfg := config.Default()
	cfg.Backend = w.backend
	cfg.Host.Memory = config.Bytes(80 << 30) // as much as a GPU that the workloads are sized for
	return cfg
}

// open replaces the manager. The old one is closed afterwards, so that the context is kept.
func (w *worker) open(cfg config.Config) error {
	manager, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	if err = w.close(); err != nil {
		return errors.Join(err, manager.Close())
	}
	*w = worker{backend: w.backend, manager: manager, device: manager.Devices()[0]}
	w.kernels = map[string]*devmgr.Kernel{}
	w.queue, err = w.device.Queue("compute")
	return err
}

func (w *worker) close() error {
	if w.manager == nil {
		return nil
	}
	_, err := w.clear(nil)
	return errors.Join(err, w.scope.Free(), w.field.Free(), w.manager.Close())
}

// reset [MAX] starts again with empty pools.
func (w *worker) reset(a arguments) (reply, error) {
	cfg := w.config()
	if limit := a.number(0); limit > 0 {
		cfg.Pool.Max = config.Bytes(int64(limit))
	}
	return nil, w.open(cfg)
}

// wait MODE is reset with another wait setting.
func (w *worker) wait(a arguments) (reply, error) {
	cfg := w.config()
	cfg.Wait = a[0]
	return nil, w.open(cfg)
}

// inspect serves the manager until the next reset.
func (w *worker) inspect(arguments) (reply, error) {
	_, err := inspect.Serve(w.manager)
	return reply{"pid": float64(os.Getpid())}, err
}

// measure gives the time and the Go allocations of each of count operations, and the driver calls of them all.
func (w *worker) measure(count int, run func() (time.Duration, error)) (reply, error) {
	var before, after runtime.MemStats
	calls := w.device.Stats().DriverCalls
	runtime.ReadMemStats(&before)
	elapsed, err := run()
	runtime.ReadMemStats(&after)
	stats := w.device.Stats()
	return reply{
		"ns":       float64(elapsed) / float64(count),
		"allocs":   float64(after.Mallocs-before.Mallocs) / float64(count),
		"calls":    float64(stats.DriverCalls - calls),
		"reserved": float64(stats.Device.PeakReserved),
	}, err
}

// timed is measure for work that is timed as a whole.
func (w *worker) timed(count int, run func() error) (reply, error) {
	return w.measure(count, func() (time.Duration, error) {
		started := time.Now()
		err := run()
		return time.Since(started), err
	})
}

// repeat times count runs of work that holds so many operations.
func (w *worker) repeat(count, operations int, run func() error) (reply, error) {
	return w.timed(count*operations, func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = run()
		}
		return err
	})
}
