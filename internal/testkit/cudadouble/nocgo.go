//go:build !cgo || !linux

package cudadouble

import "math"

const supported = false

func loaded() bool { return false }

func ask(string, string, int, int) int64 { return math.MinInt64 }
