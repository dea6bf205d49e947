//go:build cgo && unix

package opencl

import "github.com/gpuyard/gpuyard/backend/internal/dl"

var guardSignals = dl.GuardSignals
