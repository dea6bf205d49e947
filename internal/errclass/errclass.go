// Package errclass holds the classes of error that devmgr exports, so that the packages beneath it can return them.
package errclass

import (
	"errors"
	"fmt"
)

// The classes. devmgr documents each under the same name.
var (
	ErrNoDevice    = errors.New("no such device")
	ErrClosed      = errors.New("already closed")
	ErrInvalid     = errors.New("invalid argument")
	ErrQueueFailed = errors.New("the queue has failed")
	ErrUnordered   = errors.New("unordered use")
)

type classed struct {
	class error
	text  string
}

func (e *classed) Error() string { return e.text }
func (e *classed) Unwrap() error { return e.class }

// New makes an error that matches class without repeating its words.
func New(class error, text string) error { return &classed{class, text} }

// Invalidf makes an error that matches [ErrInvalid].
func Invalidf(format string, args ...any) error { return New(ErrInvalid, fmt.Sprintf(format, args...)) }
