//go:build cgo && linux

package opencl

import (
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/dl"
)

// double stands between the package and the loader until the end of a test, counting every call.
type double struct {
	t       *testing.T
	library *dl.Library
}

var doubleLibrary *dl.Library // compiled once

func interpose(t *testing.T) *double {
	load(t)
	if doubleLibrary == nil {
		library, err := dl.Open(compileC(t, "-shared", "-fPIC", "testdata/double.c"))
		require.NoError(t, err)
		doubleLibrary = library
	}
	d := &double{t, doubleLibrary}
	for name, slot := range slots() {
		original := *slot
		t.Cleanup(func() { *slot = original })
		*(*unsafe.Pointer)(d.symbol("real_" + name)), *slot = original, d.symbol("counted_"+name)
		d.number("calls_" + name).Store(0)
		d.fail(name, 0)
	}
	t.Cleanup(func() { assert.Zero(t, d.number("releases_behind_gates").Swap(0), "releases while a gate was shut") })
	return d
}

func (d *double) symbol(name string) unsafe.Pointer {
	address, err := d.library.Symbol(name)
	require.NoError(d.t, err)
	return address
}

func (d *double) number(name string) *atomic.Int64 { return (*atomic.Int64)(d.symbol(name)) }

func (d *double) calls(functions ...string) (total int) {
	for _, name := range functions {
		total += int(d.number("calls_" + name).Load())
	}
	return total
}

// fail has a function that returns a status return this one and do nothing; 0 ends that.
func (d *double) fail(function string, status int64) { d.number("fail_" + function).Store(status) }

// replace puts the double's variants of the functions in their place.
func (d *double) replace(variant string, functions ...string) {
	for _, name := range functions {
		*slots()[name] = d.symbol(variant + "_" + name)
	}
}
