package devmgr

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gpuyard/gpuyard/internal/outfile"
	"github.com/gpuyard/gpuyard/internal/trace"
)

// poolLog is a device's pool.log. Each row is in the file when its call returns, since the process may end with no
// Close, and often does so just after a refusal. A nil poolLog writes nothing.
type poolLog struct {
	warn func(string)
	file *outfile.Log

	// mu guards the fields below. No lock is taken under it.
	mu   sync.Mutex
	rows *trace.Writer // nil once the log is closed or a write has failed
	err  error
}

func openPoolLog(name outfile.Name, warn func(string)) (*poolLog, error) {
	file, _, err := outfile.Create(name, warn)
	if err != nil {
		return nil, fmt.Errorf("pool.log: %w", err)
	}
	l := &poolLog{warn: warn, file: outfile.NewLog(file)}
	l.rows = trace.NewWriter(l.file)
	l.write((*trace.Writer).Header)
	return l, nil
}

// write adds a row. A failure ends the log, since one with a gap cannot be replayed, and is told at once.
func (l *poolLog) write(row func(*trace.Writer) error) {
	if l == nil {
		return
	}
	var err error
	l.mu.Lock()
	if l.rows != nil {
		if err = row(l.rows); err != nil {
			l.rows, l.err = nil, err
		}
	}
	l.mu.Unlock()
	if err != nil {
		l.warn(fmt.Sprintf("the pool log %s is incomplete from here on: %v", l.file.Name(), err))
	}
}

// logRefusal leaves out pinned memory, as the rest of the log does.
func (d *Device) logRefusal(size int64, pinned bool) {
	if d.ledger != nil && !pinned {
		d.ledger.log.write(func(rows *trace.Writer) error { return rows.Refused(size) })
	}
}

func (l *poolLog) close() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rows = nil
	if err := errors.Join(l.err, l.file.Close()); err != nil {
		return fmt.Errorf("pool.log: %w", err)
	}
	return nil
}
