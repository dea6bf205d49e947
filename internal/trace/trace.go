// Package trace reads and writes allocation traces: CSV files that say which buffers a run allocated and freed.
//
// The header tells three formats apart. Its columns may come in any order and letter case, and others are ignored.
//
//   - events, "op,id,size,stream": op is alloc, free or refused, in row order. Buffers may still be live at the end.
//     This is what [Writer] writes.
//   - lifetimes, "id,lower,upper,size": a buffer lives over [lower, upper). Within a tick frees come first, then row
//     order.
//   - rmm, "Thread,Time,Action,Pointer,Size,Stream": the log of the RAPIDS Memory Manager, in row order.
package trace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// Values of [Trace.Format].
const (
	FormatEvents    = "events"
	FormatLifetimes = "lifetimes"
	FormatRMM       = "rmm"
)

// Limits on a trace. Anything past one is refused.
const (
	MaxLineBytes  = 64 << 10 // length of a line
	MaxTitleLines = 100      // lines of text above the header
)

// Event is one allocation or free. Each buffer is allocated once, and freed at most once after that.
type Event struct {
	Free   bool
	Buffer int   // from 0, in order of allocation
	Stream int   // from 0, in order of first use
	Size   int64 // the buffer's bytes, in a free too; may be 0
}

// Failure is a request that the logged run was refused.
type Failure struct {
	Line  int
	After int   // how many events come before it
	Size  int64 // a size beyond 63 bits, as an underflow gives, counts as the largest
	Live  int64 // the bytes that were live
	Fatal bool  // the run allocated nothing afterwards
}

// Trace is a whole trace in the order in which to replay it.
type Trace struct {
	Format   string
	Events   []Event
	Failures []Failure
	Buffers  int   // one more than the highest Event.Buffer
	Streams  int   // one more than the highest Event.Stream
	PeakLive int64 // the most bytes that are live at once
	// Skipped counts rows that gave no event: RMM's failures, null allocations and frees of memory that it never
	// allocated, empty lifetimes, and a row that was cut short.
	Skipped int
	// Truncated reports that the file ends part-way through a row, as the log of a killed process may. Events holds
	// everything before that row.
	Truncated bool
}

// ReadFile is [Read] on the file at path.
func ReadFile(path string) (Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return Trace{}, fmt.Errorf("trace: %w", err)
	}
	defer file.Close() //nolint:errcheck // only read
	// A running job goes on to fill the blank lines at the end of its log. Reading in large pieces, and no further than
	// the present end, gives its rows so far with none missing between them.
	if info, err := file.Stat(); err == nil && info.Size() != 0 && info.Mode().IsRegular() {
		return Read(bufio.NewReaderSize(io.LimitReader(file, info.Size()), 1<<20), path)
	}
	return Read(file, path)
}

// Read reads r to its end. Errors give name and the line at fault.
//
// It accepts CSV as editors and spreadsheets save it: UTF-8 or UTF-16, any line ends, commas, semicolons, tabs or bars,
// quoted fields, blank rows, comments and a title above the header.
func Read(r io.Reader, name string) (Trace, error) {
	t, err := read(r)
	if placed, ok := errors.AsType[lineError](err); ok {
		return Trace{}, fmt.Errorf("trace: %s:%d: %w", name, placed.line, placed.error)
	}
	if err != nil {
		return Trace{}, fmt.Errorf("trace: %s: %w", name, err)
	}
	return t, nil
}

func read(r io.Reader) (Trace, error) {
	rows, err := openTable(r)
	if err != nil {
		return Trace{}, err
	}
	b := &builder{Trace: Trace{Format: rows.format.name}}
	if err := rows.format.read(rows, b); err != nil {
		return Trace{}, err
	}
	if b.Truncated = rows.truncated; b.Truncated {
		b.Skipped++
	}
	for i := b.survived; i < len(b.Failures); i++ {
		b.Failures[i].Fatal = true
	}
	return b.Trace, nil
}

type lineError struct {
	error
	line int
}

// builder numbers the buffers and keeps the totals as events are added.
type builder struct {
	Trace
	live     int64
	survived int // the failures that an allocation followed
}

func (b *builder) alloc(size int64, stream int) (buffer int, err error) {
	if size > math.MaxInt64-b.live {
		return 0, fmt.Errorf("a further %d bytes would make more than 8 EiB live; check the sizes", size)
	}
	b.live, b.survived = b.live+size, len(b.Failures)
	b.PeakLive = max(b.PeakLive, b.live)
	b.add(Event{Buffer: b.Buffers, Stream: stream, Size: size})
	b.Buffers++
	return b.Buffers - 1, nil
}

func (b *builder) free(buffer int, size int64, stream int) {
	b.live -= size
	b.add(Event{Free: true, Buffer: buffer, Stream: stream, Size: size})
}

func (b *builder) add(e Event) {
	b.Events = append(b.Events, e)
	b.Streams = max(b.Streams, e.Stream+1)
}
