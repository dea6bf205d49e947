//go:build !cgo || !unix

package dl

import "unsafe"

const supported = false

func open(string) (*Library, error) { return nil, ErrUnsupported }

func program() *Library { return nil }

// GuardSignals does nothing, since this build loads no library.
func GuardSignals() (done func()) { return func() {} }

func (l *Library) lookup(string) unsafe.Pointer { return l.handle }

// HoldExitHandlers does nothing, for the same reason.
func (l *Library) HoldExitHandlers(string) {}

// RunExitHandlers does nothing, for the same reason.
func RunExitHandlers() {}
