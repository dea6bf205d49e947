//go:build !linux || !cgo

package main

import "errors"

var errCannotPreload = errors.New("devctl run needs Linux, and a devctl that was built with cgo")

func becomeProgram(string, []string, []string) error { return errCannotPreload }
