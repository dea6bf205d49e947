package outfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
)

// logStep is how many blank lines a log gains when its rows have filled the last ones.
const logStep = 32 << 10

// Log writes rows of text so that each is in the file once Write returns, however the process then ends. A system call
// for each would cost ten times what an allocation does. So the file ends in blank lines, which are mapped into memory
// and overwritten, and which Close cuts off. A stream, or a file that cannot be mapped, gets plain writes.
//
// A Log is not safe across goroutines.
type Log struct {
	file   *os.File
	plain  bool
	size   int64  // of the rows
	mapped []byte // the file's last pages
	blank  []byte // the end of mapped, after the rows
}

// NewLog takes over a file.
func NewLog(file *File) *Log {
	info, err := file.Stat()
	return &Log{file: file.File, plain: file.stream || err != nil || !info.Mode().IsRegular()}
}

// Name is the file's.
func (l *Log) Name() string { return l.file.Name() }

// Write adds a row of at least two bytes, the last of which ends the line.
func (l *Log) Write(row []byte) (n int, err error) {
	if !l.plain && len(row) > len(l.blank) {
		if err = l.extend(len(row) + logStep); err != nil {
			return 0, err
		}
	}
	if l.plain {
		return l.file.Write(row)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			n, err = 0, fmt.Errorf("write %s: the file was cut short by another program, or its disk failed", l.Name())
		}
	}()
	// The row is a comment until its last store, so a process that is killed meanwhile leaves no half of one.
	to := l.blank[:len(row)]
	binary.LittleEndian.PutUint16(to, '#'<<8|'#')
	for i := 2; i < len(row); i++ {
		to[i] = row[i]
	}
	binary.LittleEndian.PutUint16(to, binary.LittleEndian.Uint16(row))
	l.blank, l.size = l.blank[len(row):], l.size+int64(len(row))
	return len(row), nil
}

// extend puts blank lines after the rows. They are written and not just mapped, so that a full disk is an error here.
func (l *Log) extend(lines int) error {
	err := l.unmap()
	if err == nil {
		_, err = l.file.WriteAt(bytes.Repeat([]byte("\n"), lines), l.size)
	}
	if err != nil {
		return err
	}
	before := int(l.size % int64(os.Getpagesize()))
	if l.mapped, err = mapFile(l.file, l.size-int64(before), before+lines); err == nil {
		l.blank = l.mapped[before:]
		return nil
	}
	l.plain = true
	_, err = l.file.Seek(l.size, io.SeekStart)
	return errors.Join(err, l.file.Truncate(l.size))
}

func (l *Log) unmap() (err error) {
	if l.mapped != nil {
		err = unmapFile(l.mapped)
	}
	l.mapped, l.blank = nil, nil
	return err
}

// Close cuts off the blank lines, and closes the file.
func (l *Log) Close() error {
	err := l.unmap()
	if info, statErr := l.file.Stat(); !l.plain && statErr == nil && info.Size() > l.size {
		err = errors.Join(err, l.file.Truncate(l.size))
	}
	return errors.Join(err, l.file.Close())
}
