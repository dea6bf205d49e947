//go:build unix

package outfile

import (
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// inherited finds the descriptor by which the process was handed a file to write, as a shell hands it standard error.
// What the process opens for itself is closed on exec, and does not count.
func inherited(info fs.FileInfo) (descriptor int, found bool) {
	file, _ := info.Sys().(*syscall.Stat_t)
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		descriptor, _ = strconv.Atoi(entry.Name())
		var other syscall.Stat_t
		if syscall.Fstat(descriptor, &other) != nil || other.Dev != file.Dev || other.Ino != file.Ino {
			continue
		}
		onExec, _ := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0)
		mode, _ := unix.FcntlInt(uintptr(descriptor), unix.F_GETFL, 0)
		if onExec&unix.FD_CLOEXEC == 0 && mode&unix.O_ACCMODE != unix.O_RDONLY {
			return descriptor, true
		}
	}
	return 0, false
}

// duplicate shares the descriptor's position, so that neither overwrites what the other has written.
func duplicate(descriptor int, name string) (*os.File, error) {
	twin, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(twin), name), nil
}
