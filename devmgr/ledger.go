package devmgr

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/outfile"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// ledger follows each of a device's buffers, for the settings that need to: pool.log, pool.sites and debug.
type ledger struct {
	warn func(string)

	// mu guards the fields below. No lock is taken under it.
	mu      sync.Mutex
	entries map[bufpool.Handle]entry
	serial  uint64
	sites   map[siteKey]*Site // nil if they are not kept
	log     *trace.Writer     // nil if there is none
	file    *os.File
	flusher *time.Timer
	unsaved bool
}

type siteKey struct {
	stack  stack
	pinned bool
}

type entry struct {
	rawBuffer
	id   uint64
	site *Site
}

func openLedger(d *Device) (*ledger, error) {
	cfg := d.manager.cfg
	if cfg.Pool.Log == "" && !cfg.Pool.Sites && !cfg.Debug {
		return nil, nil
	}
	l := &ledger{warn: d.manager.warn, entries: map[bufpool.Handle]entry{}}
	if cfg.Pool.Sites || cfg.Debug {
		l.sites = map[siteKey]*Site{}
	}
	if cfg.Pool.Log != "" {
		name := outfile.Name{
			Pattern: cfg.Pool.Log, Device: strconv.Itoa(d.info.Index), PerDevice: len(d.manager.devices) > 1,
		}
		var err error
		if l.file, _, err = outfile.Create(name, l.warn); err != nil {
			return nil, fmt.Errorf("pool.log: %w", err)
		}
		l.mu.Lock() // the timer may fire before it is stored
		defer l.mu.Unlock()
		l.log, l.flusher = trace.NewWriter(l.file), time.AfterFunc(outfile.FlushEvery, l.flush)
	}
	return l, nil
}

// allocWatched is an allocation on a device that has a ledger.
func (q *Queue) allocWatched(size int64, pinned bool) (rawBuffer, error) {
	d := q.device
	w, err := q.runner.reserve(size, pinned)
	if err == nil && d.guard != 0 {
		if err = d.arm(w); err != nil {
			release(w)
		}
	}
	if err == nil {
		d.ledger.add(w, pinned)
	}
	return w, err
}

func (l *ledger) add(w rawBuffer, pinned bool) {
	key := siteKey{pinned: pinned}
	if l.sites != nil {
		key.stack = takeStack()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	e := entry{rawBuffer: w, id: l.serial}
	if l.sites != nil {
		if e.site = l.sites[key]; e.site == nil {
			e.site = &Site{Stack: key.stack.frames(), Pinned: pinned}
			l.sites[key] = e.site
		}
		e.site.count(1, w.size)
	}
	l.entries[w.handle] = e
	if l.log != nil && !pinned {
		l.log.Alloc(e.id, w.size, w.maker().ID())
		l.flushSoon()
	}
}

// freeWatched is Free on a device that has a ledger. An overrun is reported, and the buffer freed all the same.
func (d *Device) freeWatched(w rawBuffer) error {
	if d.guard != 0 {
		if err := d.manager.calls.enter(); err != nil {
			return err
		}
		defer d.manager.calls.leave()
	}
	e, live := d.ledger.remove(w)
	if !live {
		return ErrFreed
	}
	var overrun error
	if d.guard != 0 {
		overrun = d.disarm(e)
		defer d.manager.races.ForgetIfFreed(w.handle)
	}
	if err := w.handle.Free(); err != nil {
		return err
	}
	return overrun
}

func (l *ledger) remove(w rawBuffer) (entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, live := l.entries[w.handle]
	if !live {
		return e, false
	}
	delete(l.entries, w.handle)
	if e.site != nil {
		e.site.Live -= e.size
		e.site.Buffers--
	}
	if l.log != nil && !w.isPinned() {
		l.log.Free(e.id, e.size, w.maker().ID())
		l.flushSoon()
	}
	return e, true
}

// flushSoon keeps the log of a process that is killed, perhaps for lack of memory, close to complete.
func (l *ledger) flushSoon() {
	if !l.unsaved {
		l.unsaved = true
		l.flusher.Reset(outfile.FlushEvery)
	}
}

// flush tells of a failed write at once. The writer keeps the error for close too.
func (l *ledger) flush() {
	var err error
	l.mu.Lock()
	if l.unsaved = false; l.log != nil {
		err = l.log.Flush()
	}
	l.mu.Unlock()
	if err != nil {
		l.warn(fmt.Sprintf("the pool log %s is incomplete from here on: %v", l.file.Name(), err))
	}
}

func (l *ledger) close() error {
	if l == nil || l.file == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flusher.Stop()
	err := errors.Join(l.log.Flush(), l.file.Close())
	if l.log = nil; err != nil {
		return fmt.Errorf("pool.log: %w", err)
	}
	return nil
}
