package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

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
	start, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.HasPrefix(start, []byte("\x1f\x8b")) || string(start) == "PK\x03\x04" {
		return nil, errors.New("this is a compressed file or a workbook; unpack it, or save it as CSV")
	}
	l := &lineReader{scanner: bufio.NewScanner(textfile.NewReader(buffered))}
	l.scanner.Buffer(nil, MaxLineBytes+len("\r\n"))
	l.scanner.Split(l.split)
	return l, nil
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
