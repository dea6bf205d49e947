// Package dl loads shared libraries at run time, so that building needs no driver and a missing one is an error. It
// also keeps them from taking over the program's signals.
package dl

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// ErrUnsupported means that this build cannot load libraries at all.
var ErrUnsupported = errors.New("this program was built without cgo, or for a system without dlopen")

// Library is a loaded shared library. It is safe across goroutines and is never unloaded.
type Library struct {
	handle unsafe.Pointer
	path   string
}

// Open loads the first of the names that it can, each a path or a name for the system's search. Its error gives the
// loader's reason for every one.
func Open(names ...string) (*Library, error) {
	if !supported {
		return nil, ErrUnsupported
	}
	if len(names) == 0 {
		return nil, errors.New("no library is named")
	}
	reasons := make([]string, 0, len(names))
	for _, name := range names {
		if name == "" || strings.ContainsRune(name, 0) {
			reasons = append(reasons, fmt.Sprintf("%q is not the name of a library", name))
			continue
		}
		library, err := open(name)
		if err == nil {
			return library, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, errors.New(strings.Join(reasons, "; "))
}

// Program is the program itself, with the libraries that it was linked with or that were loaded for all to use.
func Program() (*Library, error) {
	if !supported {
		return nil, ErrUnsupported
	}
	return program(), nil
}

// Symbol gives the address of a function or variable. Its error names the library and the symbol.
func (l *Library) Symbol(name string) (unsafe.Pointer, error) {
	if address := l.lookup(name); address != nil {
		return address, nil
	}
	return nil, fmt.Errorf("%s has no symbol %s", l.path, name)
}

// Path is the file that was loaded where the system tells it, else the name that Open was given.
func (l *Library) Path() string { return l.path }
