//go:build cgo && linux

package opencl

import (
	"sync"
	"sync/atomic"
	"testing"
)

// Model has Load find devices afresh through the double's variants of some functions, until the test ends. It gives
// the double's variables by name.
func Model(t *testing.T, variant string, functions ...string) (variable func(name string) *atomic.Int64) {
	double, own := interpose(t), loadOnce
	double.replace(variant, functions...)
	loadOnce = sync.OnceValues(discover)
	t.Cleanup(func() { loadOnce = own })
	return func(name string) *atomic.Int64 { return double.number(variant + "_" + name) }
}

// Chosen is the ordinal of the device that the tests are pointed at.
var Chosen = chosen
