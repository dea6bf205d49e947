package outfile

import (
	"io/fs"
	"os"
)

// IsStream tells whether a path names a device, or a file that the process was handed to write, as /dev/stderr does.
// A stream holds others' output too. So it is only added to, and has one name for all ranks and devices.
func IsStream(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	_, found := inherited(info)
	return found || info.Mode()&fs.ModeCharDevice != 0
}

// Replace is os.Create for a file that is written from start to end, but it never empties a stream.
func Replace(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil {
		if descriptor, found := inherited(info); found {
			return duplicate(descriptor, path)
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
}

// A File comes from Create. It refuses to seek in a stream, where its writer would overwrite the output of others.
type File struct {
	*os.File
	stream bool
}

// Seek is that of os.File.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	if f.stream {
		return 0, &os.PathError{Op: "seek", Path: f.Name(), Err: fs.ErrInvalid}
	}
	return f.File.Seek(offset, whence)
}
