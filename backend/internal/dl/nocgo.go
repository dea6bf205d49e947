//go:build !cgo || !unix

package dl

import "unsafe"

const supported = false

func open(string) (*Library, error) { return nil, ErrUnsupported }

// GuardSignals does nothing, since this build loads no library.
func GuardSignals() (done func()) { return func() {} }

func (l *Library) lookup(string) unsafe.Pointer { return l.handle }
