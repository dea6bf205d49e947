package trace

import (
	"io"
	"strconv"
)

const maxRowBytes = len("refused") + 3*len(",-9223372036854775808") + len("\n")

// Writer writes the events format. Each row is one write, with no Go allocation, and none is held back. It is not safe
// for concurrent use: the caller serialises calls.
type Writer struct {
	out io.Writer
	row [maxRowBytes]byte
}

// NewWriter writes to w, which the caller still owns.
func NewWriter(w io.Writer) *Writer { return &Writer{out: w} }

// Header begins the log.
func (w *Writer) Header() error {
	_, err := io.WriteString(w.out, "op,id,size,stream\n")
	return err
}

// Alloc records an allocation. No other live buffer may have the same id.
func (w *Writer) Alloc(id uint64, size int64, stream int) error {
	return w.writeRow("alloc,", id, size, stream)
}

// Free records a free, with the id and size given to [Writer.Alloc].
func (w *Writer) Free(id uint64, size int64, stream int) error {
	return w.writeRow("free,", id, size, stream)
}

// Refused records a request that got no memory. Its id and its stream are 0.
func (w *Writer) Refused(size int64) error { return w.writeRow("refused,", 0, size, 0) }

func (w *Writer) writeRow(op string, id uint64, size int64, stream int) error {
	b := append(w.row[:0], op...)
	b = append(strconv.AppendUint(b, id, 10), ',')
	b = append(strconv.AppendInt(b, size, 10), ',')
	_, err := w.out.Write(append(strconv.AppendInt(b, int64(stream), 10), '\n'))
	return err
}
