package devmgr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/outfile"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// ledger follows each of a device's buffers, for the settings that need to: pool.log, pool.sites and debug.
type ledger struct {
	manager *engine.Manager
	log     *poolLog

	// mu guards the fields below. No lock is taken under it.
	mu      sync.Mutex
	entries map[bufpool.Handle]entry
	serial  uint64
	sites   map[siteKey]*Site // nil if they are not kept
}

type siteKey struct {
	stack  stack
	pinned bool
}

type entry struct {
	engine.View
	id   uint64
	site *Site
}

func openLedger(d *Device) (*ledger, error) {
	cfg := d.manager.core().Config
	if cfg.Pool.Log == "" && !cfg.Pool.Sites && !cfg.Debug {
		return nil, nil
	}
	l := &ledger{manager: d.manager.core(), entries: map[bufpool.Handle]entry{}}
	if cfg.Pool.Sites || cfg.Debug {
		l.sites = map[siteKey]*Site{}
	}
	if cfg.Pool.Log != "" {
		name := outfile.Name{
			Pattern: cfg.Pool.Log, Device: strconv.Itoa(d.info.Index), PerDevice: len(d.manager.devices) > 1,
		}
		var err error
		if l.log, err = openPoolLog(name, d.manager.warn); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// watch enters a new buffer in the device's ledger. If that fails, it frees the buffer.
func (d *Device) watch(v engine.View) error {
	if d.core().Guard() != 0 {
		calls := &d.manager.core().Calls
		err := calls.Enter()
		if err == nil {
			err = d.core().SetGuards(v, 0)
			calls.Leave()
		}
		if err != nil {
			_ = v.Handle().Free() // it fails only if the pool is closed, which has freed it
			return err
		}
	}
	d.ledger.add(v, v.IsPinned())
	return nil
}

func (l *ledger) add(w engine.View, pinned bool) {
	key := siteKey{pinned: pinned}
	if l.sites != nil {
		key.stack = takeStack(l.manager.Callers)
	}
	l.mu.Lock()
	l.serial++
	e := entry{View: w, id: l.serial}
	if l.sites != nil {
		if e.site = l.sites[key]; e.site == nil {
			e.site = &Site{Stack: key.stack.frames(l.manager.Callers), Pinned: pinned}
			l.sites[key] = e.site
		}
		e.site.count(1, w.Size())
	}
	l.entries[w.Handle()] = e
	l.mu.Unlock()
	if !pinned {
		l.log.write(func(rows *trace.Writer) error { return rows.Alloc(e.id, w.Size(), w.Maker().ID()) })
	}
}

// freeWatched is Free on a device that has a ledger. An overrun is reported, and the buffer freed all the same.
func (d *Device) freeWatched(w engine.View) error {
	if d.core().Guard() != 0 {
		if err := d.manager.core().Calls.Enter(); err != nil {
			return err
		}
		defer d.manager.core().Calls.Leave()
	}
	e, live := d.ledger.end(w)
	if !live {
		return ErrFreed
	}
	var overrun error
	if d.core().Guard() != 0 {
		overrun = d.checkGuards(e, true)
	}
	if err := w.Handle().Free(); err != nil {
		return err
	}
	return overrun
}

// end removes a buffer, and logs that.
func (l *ledger) end(w engine.View) (entry, bool) {
	e, live := l.remove(w)
	if live && !w.IsPinned() {
		l.log.write(func(rows *trace.Writer) error { return rows.Free(e.id, e.Size(), w.Maker().ID()) })
	}
	return e, live
}

// watchResized enters a buffer in the place of the one that it was. The caller has entered the manager's calls.
func (d *Device) watchResized(q *Queue, old, v engine.View) {
	if d.ledger == nil {
		return
	}
	d.ledger.end(old)
	d.ledger.add(v, v.IsPinned())
	if d.core().Guard() != 0 {
		if err := d.core().SetGuards(v, min(old.Size(), v.Size())); err != nil {
			q.core().Fail(err) // it is too late for Resize to fail
		}
	}
}

// checkGuardsOf reports an overrun of a live buffer, if it has guards.
func (d *Device) checkGuardsOf(w engine.View) error {
	if d.core().Guard() == 0 {
		return nil
	}
	d.ledger.mu.Lock()
	e, live := d.ledger.entries[w.Handle()]
	d.ledger.mu.Unlock()
	if !live {
		return ErrFreed
	}
	return d.checkGuards(e, false)
}

func (d *Device) checkGuards(e entry, freeing bool) error {
	where, err := d.core().CheckGuards(e.View, freeing)
	if where != "" {
		err = errors.Join(err, fmt.Errorf("%w: something wrote %s of the buffer of %d bytes allocated at %s",
			ErrOverrun, where, e.Size(), Site{Stack: e.site.Stack}))
		if freeing {
			d.manager.warn(err.Error()) // most programs defer Free, and so never see its error
		}
	}
	return err
}

// checkLeakedGuards checks the buffers that Free never will.
func (d *Device) checkLeakedGuards() (err error) {
	if d.core().Guard() == 0 || d.ledger == nil {
		return nil
	}
	d.ledger.mu.Lock()
	leaked := slices.Collect(maps.Values(d.ledger.entries))
	d.ledger.mu.Unlock()
	for _, e := range leaked {
		err = errors.Join(err, d.checkGuards(e, false))
	}
	return d.wrap("Close", err)
}

func (l *ledger) remove(w engine.View) (entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, live := l.entries[w.Handle()]
	if !live {
		return e, false
	}
	delete(l.entries, w.Handle())
	if e.site != nil {
		e.site.Live -= e.Size()
		e.site.Buffers--
	}
	return e, true
}

func (l *ledger) close() error {
	if l == nil {
		return nil
	}
	return l.log.close()
}
