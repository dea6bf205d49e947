package timeline

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gpuyard/gpuyard/internal/textfile"
)

// Trace is one process's recording, held in memory.
type Trace struct {
	Header
	Path    string   // the file that it came from, if any
	Devices []Device // every device that is named or used, by ID
	Spans   []Span   // in the file's order
	Memory  []Sample // in order of time
	Dropped int64    // spans that are missing
	Failed  int64    // those of Dropped whose work failed or never ended; the recorder had no room for the others
	// Truncated means that the recording was never closed: the process died or still runs, or the file was cut.
	// Everything before the cut is here.
	Truncated bool
	// UnseenWork means that the program also submitted work of its own, which has no spans.
	UnseenWork bool
	// Unedited means that devctl run made the recording, of a program that does not call gpuyard.
	Unedited bool
}

// Device is a device of a Trace. Name is empty if the recording gave it none.
type Device struct {
	ID     int
	Name   string
	Queues []Queue // every queue that is named or ran work, by ID
}

// Queue is a queue of a Device. Name is empty if the recording gave it none.
type Queue struct {
	ID   int
	Name string
}

var errForeign = errors.New("not a gpuyard timeline")

// ReadFile reads the recording at path, as [Read] does.
func ReadFile(path string) (*Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("timeline: %w", err)
	}
	defer func() { _ = f.Close() }()
	t, err := read(f)
	if err != nil {
		return nil, fmt.Errorf("timeline: %s: %w", path, err)
	}
	t.Path = path
	return t, nil
}

// Read reads a recording, plain or gzipped, in one pass. One that stops short is returned with Truncated set. A
// damaged file, another tool's trace and a newer format are errors.
func Read(r io.Reader) (*Trace, error) {
	t, err := read(r)
	if err != nil {
		return nil, fmt.Errorf("timeline: %w", err)
	}
	return t, nil
}

func read(r io.Reader) (*Trace, error) {
	text, err := openText(r)
	if err != nil {
		return nil, err
	}
	b := newBuilder()
	err = readDocument(json.NewDecoder(text), b)
	cut := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case cut && !b.sawHeader:
		return nil, fmt.Errorf("%w, or one that was cut before the end of its header", errForeign)
	case err != nil && !cut:
		return nil, err
	case !b.sawHeader:
		return nil, fmt.Errorf("%w: it has no trace events", errForeign)
	}
	return b.finish(), nil
}

// openText undoes compression.
func openText(r io.Reader) (io.Reader, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	if magic, _ := in.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("damaged gzip data: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, 64<<10)
	}
	if _, err := in.Peek(1); errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	} else if err != nil {
		return nil, err
	}
	return &untilNUL{in: textfile.NewReader(in)}, nil
}

// untilNUL ends at the first zero byte, which JSON never has. A node that crashes leaves them for unwritten blocks.
type untilNUL struct {
	in    io.Reader
	ended bool
}

func (u *untilNUL) Read(p []byte) (int, error) {
	if u.ended {
		return 0, io.EOF
	}
	n, err := u.in.Read(p)
	if i := bytes.IndexByte(p[:n], 0); i >= 0 {
		u.ended = true
		return i, io.EOF
	}
	return n, err
}

func readDocument(dec *json.Decoder, b *builder) error {
	if err := expect(dec, '{'); err != nil {
		return explainMismatch(err, fmt.Errorf(`%w: it does not begin with {"traceEvents": [`, errForeign))
	}
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return explainMismatch(err, damagedAt(dec, err))
		}
		if key == "traceEvents" {
			if err := readEvents(dec, b); err != nil {
				return err
			}
		} else if err := dec.Decode(new(json.RawMessage)); err != nil {
			return explainMismatch(err, damagedAt(dec, err))
		}
	}
	if err := expect(dec, '}'); err != nil {
		return explainMismatch(err, damagedAt(dec, err))
	}
	end := dec.InputOffset()
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errUnexpectedToken
		}
		return explainMismatch(err, fmt.Errorf("more data follows byte %d; keep each recording in its own file", end))
	}
	return nil
}

func readEvents(dec *json.Decoder, b *builder) error {
	if err := expect(dec, '['); err != nil {
		return explainMismatch(err, fmt.Errorf(`%w: "traceEvents" is not a list`, errForeign))
	}
	var e event
	for n := 1; dec.More(); n++ {
		at := dec.InputOffset()
		e = blankEvent
		err := dec.Decode(&e)
		mistyped, _ := errors.AsType[*json.UnmarshalTypeError](err)
		if err != nil && mistyped == nil {
			if onlyClosingLeft(dec) {
				return io.ErrUnexpectedEOF
			}
			return explainMismatch(err, fmt.Errorf("event %d, after byte %d, is not valid JSON: %w", n, at, err))
		}
		if !b.sawHeader {
			if err := b.header(&e, mistyped); err != nil {
				return err
			}
		} else if err := b.add(&e, mistyped); err != nil {
			return fmt.Errorf("event %d, after byte %d: %w", n, at, err)
		}
	}
	if err := expect(dec, ']'); err != nil {
		return explainMismatch(err, damagedAt(dec, err))
	}
	return nil
}

// onlyClosingLeft recognises a write that died while it replaced the closing brackets.
func onlyClosingLeft(dec *json.Decoder) bool {
	rest, _ := io.ReadAll(io.LimitReader(dec.Buffered(), int64(len(closing))))
	return len(rest) < len(closing) && bytes.HasSuffix(rest, []byte("}\n"))
}

var errUnexpectedToken = errors.New("unexpected JSON value")

func expect(dec *json.Decoder, want json.Delim) error {
	got, err := dec.Token()
	if err == nil && got != want {
		return errUnexpectedToken
	}
	return err
}

// explainMismatch returns explanation if err is about the content, and err if the input failed or ended.
func explainMismatch(err, explanation error) error {
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, errUnexpectedToken) {
		return explanation
	}
	return err
}

func damagedAt(dec *json.Decoder, err error) error {
	return fmt.Errorf("not valid JSON after byte %d: %w", dec.InputOffset(), err)
}
