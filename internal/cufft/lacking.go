//go:build !cgo || !linux

package cufft

import "errors"

var errLacking = errors.New("cuFFT needs a build for Linux with CGO_ENABLED=1")

// Plan cannot be made in this build.
type Plan struct{}

// NewPlan fails.
func NewPlan(_, _ int) (Plan, error) { return Plan{}, errLacking }

// Forward fails.
func (Plan) Forward(_, _, _ uintptr) error { return errLacking }

// Inverse fails.
func (Plan) Inverse(_, _, _ uintptr) error { return errLacking }

// Close fails.
func (Plan) Close() error { return errLacking }
