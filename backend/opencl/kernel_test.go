//go:build cgo && linux

package opencl

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
)

func TestALaunchSetsOnlyTheArgumentsThatChanged(t *testing.T) {
	double, r := interpose(t), open(t, poclOrdinal(t))
	add, a, b := r.kernel("add"), r.zeroes(4), r.zeroes(4)
	sets := func(l *backend.Launch) int {
		before := double.calls("clSetKernelArg")
		r.ok(r.queue.Launch(l))
		return double.calls("clSetKernelArg") - before
	}
	const ones = 0x01010101
	assert.Equal(t, 4, sets(backendtest.Add(add, a, a, ones)))
	assert.Equal(t, 0, sets(backendtest.Add(add, a, a, ones)))
	assert.Equal(t, 2, sets(backendtest.Add(add, b, a, 2*ones)))

	double.fail("clSetKernelArg", -51)
	assert.ErrorContains(t, r.queue.Launch(backendtest.Add(add, b, b, 2*ones)), "clSetKernelArg(add, 1)")
	double.fail("clSetKernelArg", 0)
	assert.Equal(t, 4, sets(backendtest.Add(add, b, b, 2*ones)))
	assert.Equal(t, []byte{6, 6, 6, 6}, r.read(b, 4))
}

func TestALaunchInProgressKeepsNoOtherFromItsKernel(t *testing.T) {
	r := open(t, chosen(t))
	add, data := r.kernel("add").(*kernel), r.zeroes(4)
	l := backendtest.Add(add, data, data, 1)
	first, _ := add.callableFor(l)
	held, err := first.take(add.program)
	r.ok(err)
	r.ok(r.queue.Launch(l))
	held.finish()
	r.ok(r.queue.Launch(l))
	assert.Equal(t, []uint32{2}, r.words(data))
}

func TestALaunchWithTooFewArgumentsIsRefused(t *testing.T) {
	r := open(t, chosen(t))
	data := r.zeroes(4)
	l := backendtest.Add(r.kernel("add"), data, data, 1)
	r.ok(r.queue.Launch(l))
	l.Args = l.Args[:1]
	assert.ErrorIs(t, r.queue.Launch(l), backend.ErrRefused)
}

func TestBytesMayLieBesideGoPointers(t *testing.T) {
	r := open(t, chosen(t))
	data := r.zeroes(4)
	mixed := &struct {
		slice []int
		bytes [16]byte
	}{slice: []int{1}}
	l := backendtest.Add(r.kernel("add"), data, data, 0x01010101)
	r.ok(r.queue.Write(data, mixed.bytes[:4]))
	r.ok(r.queue.Fill(data, 4, mixed.bytes[:1]))
	l.Values = append(mixed.bytes[:0], l.Values...)
	r.ok(r.queue.Launch(l))
	r.ok(r.queue.Read(mixed.bytes[12:], data))
	assert.Equal(t, []byte{1, 1, 1, 1}, mixed.bytes[12:])
}

func TestAKernelTellsItsParametersAndGroup(t *testing.T) {
	info := open(t, chosen(t)).kernelOf(backend.Source{Text: `
		kernel __attribute__((reqd_work_group_size(4, 2, 1)))
		void told(global float *out, global const int *in, constant float *table, local float *tile, float scale) {
			local float own[100];
			own[in[0]] = tile[0] = table[0];
			barrier(CLK_LOCAL_MEM_FENCE);
			out[0] = own[in[1]] * scale;
		}`}, "told").Info()
	assert.Equal(t, [3]int{4, 2, 1}, info.RequiredGroup)
	if info.LocalMemory != 0 { // PoCL 5 leaves out a kernel's own arrays
		assert.GreaterOrEqual(t, info.LocalMemory, int64(400))
	}
	assert.Equal(t, []backend.ParamInfo{
		{Name: "out", Type: "float*", Kind: backend.ArgBuffer},
		{Name: "in", Type: "int*", Kind: backend.ArgBuffer, Const: true},
		{Name: "table", Type: "float*", Kind: backend.ArgBuffer, Const: true},
		{Name: "tile", Type: "float*", Kind: backend.ArgLocal},
		{Name: "scale", Type: "float", Kind: backend.ArgValue},
	}, info.Params)
}

func TestNamesAndFoldersStayTextInBuildErrors(t *testing.T) {
	r, folder := open(t, chosen(t)), filepath.Join(t.TempDir(), `it's "here"`)
	require.NoError(t, os.Mkdir(folder, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "bad.h"), []byte("\n#error in the header\n"), 0o600))
	_, err := r.Build(backend.Source{
		Name:    `a "b"\c.cl`,
		Text:    "\uFEFF#include \"bad.h\"\n#error in the text\n",
		Options: []string{"-I" + folder, `-DLAST=\`},
	})
	var fault *backend.BuildError
	require.ErrorAs(t, err, &fault)
	assert.Contains(t, fault.Log, filepath.Join(folder, "bad.h")+":2")
	assert.Contains(t, fault.Log, `a "b"\c.cl:2`)
}

func TestOptionsThatCannotBePassedAreErrors(t *testing.T) {
	r := open(t, chosen(t))
	for _, option := range []string{"-DA=1\n#error", "-DA=\x00", "-w -Werror", "-no-such-option"} {
		_, err := r.Build(backend.Source{Text: "kernel void k(void) {}", Options: []string{option}})
		assert.ErrorContains(t, err, option[:2], "%q", option)
	}
}

func TestMessagesOfACompilerThatIgnoresLineDirectivesNameTheUsersLine(t *testing.T) {
	explain := func(name, log string) string {
		var in invocation
		text := "one\n#line 10 \"inner.h\"\nten\n# line 20\ntwenty\n"
		require.NoError(t, in.prepare(backend.Source{Name: name, Text: text, Options: []string{"-DA=1 + 2"}}))
		return in.explain(log)
	}
	assert.Equal(t, `a "b".cl:1:5: error`+"\nIn file included from inner.h:10:\ninner.h:20:1 <kernel>:99 my_input.cl:4",
		explain(`a "b".cl`,
			"<kernel>:4:5: error\nIn file included from <kernel>:6:\ninput.cl:8:1 <kernel>:99 my_input.cl:4"))
	assert.Equal(t, "input.cl:4:5: error", explain("input.cl", "input.cl:4:5: error"))
}
