package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/internal/textfile"
)

// lineReader yields UTF-8 lines of bounded length, whatever the file's line ends. As an io.Reader it
// gives the remaining lines, each ended by \n, and never more than one at a time.
type lineReader struct {
	scanner *bufio.Scanner
	number  int  // of the last line read
	unended bool // that line is the last and has no line end
	buffer  []byte
	pending []byte // what Read has yet to return of buffer
}

func newLineReader(r io.Reader) (*lineReader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(len(`{"traceEvents"`))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := otherKindOfFile(string(start)); err != nil {
		return nil, err
	}
	l := &lineReader{scanner: bufio.NewScanner(textfile.NewReader(buffered))}
	l.scanner.Buffer(nil, MaxLineBytes+len("\r\n"))
	l.scanner.Split(l.split)
	return l, nil
}

// otherKindOfFile names, by its first bytes, a file that is easily mistaken for a trace.
func otherKindOfFile(start string) error {
	begins := func(marks ...string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool { return strings.HasPrefix(start, mark) })
	}
	const record = "record the job with GPUYARD_POOL_LOG=run.csv"
	switch {
	case begins("\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"):
		return errors.New("this is a Python pickle, such as a PyTorch memory snapshot, and not a CSV trace; convert " +
			"it as docs/devctl.md shows under replay, or " + record + " on gpuyard's allocator")
	case begins(`{"traceEvents"`):
		return errors.New("this is a timeline, which devctl timeline reads, and not an allocation trace; " + record)
	case begins(`{"`, "{\n", "{\r", `[{`, "[\n", "[\r", "SQLite format"):
		return errors.New("this is JSON or a database, such as a profiler writes, and not a CSV trace; " + record)
	case begins("\x1f\x8b", "PK\x03\x04", "\xfd7zXZ", "\x28\xb5\x2f\xfd"):
		return errors.New("this is a compressed file or a workbook; unpack it, or save it as CSV")
	}
	return nil
}

func (l *lineReader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end > MaxLineBytes || end < 0 && len(data) > MaxLineBytes:
		return 0, nil, bufio.ErrTooLong
	case end < 0 && atEOF && len(data) > 0:
		l.unended = true
		// A crash can leave zeros after the last write, and DOS tools end a file with Ctrl-Z.
		return len(data), data[:len(bytes.TrimRight(data, "\x00\x1a"))], nil
	case end < 0 || string(data[end:]) == "\r" && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}

// next returns a line that is valid until the next call, or io.EOF.
func (l *lineReader) next() ([]byte, error) {
	scanned := l.scanner.Scan()
	// Checked first because a scanner hands over what it holds after a failed read, which would pass for a cut row.
	if err := l.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("the line is longer than the limit of %d bytes; is this a CSV file?", MaxLineBytes)
		return nil, lineError{err, l.number + 1}
	} else if err != nil {
		return nil, err
	}
	if !scanned {
		return nil, io.EOF
	}
	l.number++
	return l.scanner.Bytes(), nil
}

func (l *lineReader) Read(p []byte) (int, error) {
	if len(l.pending) == 0 {
		line, err := l.next()
		if err != nil {
			return 0, err
		}
		if isComment(line) {
			line = nil // blanked, not dropped, so that the lines after it keep their numbers
		}
		l.buffer = append(append(l.buffer[:0], line...), '\n')
		l.pending = l.buffer
	}
	n := copy(p, l.pending)
	l.pending = l.pending[n:]
	return n, nil
}

// isComment leaves alone a row whose id is written like #12.
func isComment(line []byte) bool {
	rest, found := bytes.CutPrefix(bytes.TrimLeft(line, " \t"), []byte("#"))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '#' || !bytes.ContainsAny(rest, delimiters))
}
