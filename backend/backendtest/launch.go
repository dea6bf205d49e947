package backendtest

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

var kernelPromises = []promise{
	{name: "ArgumentsOfEverySizeAndNullArrive", check: argumentsArrive},
	{name: "EachItemRunsOnceInEveryDimension", check: eachItemRunsOnce},
	{name: "SurplusItemsDoNotRunOrCount", check: surplusItemsDoNotRun},
	{name: "LocalArgumentsDoNotOverlap", check: localArgumentsDoNotOverlap},
	{name: "AKernelFollowsItsBufferToNewMemory", check: kernelFollowsItsBuffer},
	{name: "QueuesLaunchOneKernelAtOnce", check: queuesLaunchOneKernelAtOnce},
	{name: "KernelsAddressPinnedMemory", lacks: lacksUnity, check: func(r *rig) {
		q, data := r.queue(), r.pinned(8)
		copy(data.Bytes(8), words(1, 2))
		r.ok(q.Launch(Add(r.kernel("add"), data, data, 10)))
		r.same(words(11, 12), r.load(q, data))
	}},
	{name: "AnUnknownKernelIsNotFound", check: func(r *rig) {
		_, err := r.program.Kernel("absent")
		assert.ErrorIs(r, err, backend.ErrNotFound)
	}},
	{name: "WhatAKernelTellsIsTrue", check: whatAKernelTellsIsTrue},
	{name: "ABinaryLoadsAgain", check: binaryLoadsAgain},
	{name: "LoadingRubbishIsAnError", check: func(r *rig) {
		_, err := r.ctx.Load(bytes.Repeat([]byte("not a program\n"), 20))
		assert.Error(r, err)
	}},
	{name: "ABuildErrorNamesTheFileAndLine", lacks: lacksCompiler, check: func(r *rig) {
		_, err := r.ctx.Build(backend.Source{
			Name: "broken.src", Text: "// one\n// two\nint three(void) { return undeclared; }\n",
			Options: []string{"-DN=4"},
		})
		var fault *backend.BuildError
		require.ErrorAs(r, err, &fault)
		assert.Regexp(r, `broken\.src\W{1,3}3\b`, fault.Log)
		assert.Contains(r, fault.Log, "undeclared")
	}},
	{name: "AnOptionIsOneWordEvenWithSpaces", lacks: lacksCompiler, check: optionIsOneWord},
}

func argumentsArrive(r *rig) {
	q, out, order := r.queue(), r.device(7*8), binary.NativeEndian
	other := r.device(4)
	for i, maybe := range []backend.Ref{{}, other, {}} {
		n := uint64(i)
		r.ok(q.Launch(line(r.kernel("echo"), 1, 1).buffer(out).
			value([]byte{byte(0xA1 + n)}).
			value(order.AppendUint64(nil, 0xB1B2B3B4B5B6B7B8+n<<56)).
			value(order.AppendUint16(nil, 0xC1C2)).
			value(words(4, 5, uint32(6+n))).
			buffer(maybe).Launch))
		got := make([]uint64, 7)
		_, err := binary.Decode(r.read(q, out), order, got)
		r.ok(err)
		assert.Equal(r, []uint64{0xA1 + n, 0xB1B2B3B4B5B6B7B8 + n<<56, 0xC1C2, 4, 5, 6 + n, n % 2}, got)
	}
}

func eachItemRunsOnce(r *rig) { r.locate([3]int{}) }

func surplusItemsDoNotRun(r *rig) {
	if r.info.Language == backend.LanguageCUDA {
		assert.Equal(r, backend.RunsSurplus, r.kernel("locate").Info().Ranges)
		return
	}
	require.Equal(r, backend.SkipsSurplus, r.kernel("locate").Info().Ranges)
	r.locate([3]int{3, 1, 2})
}

// locate runs that kernel in one to three dimensions, with this surplus in those that it uses.
func (r *rig) locate(surplus [3]int) {
	q := r.queue()
	for i, shape := range [][2][3]int{{{37, 1, 1}, {8, 1, 1}}, {{5, 3, 1}, {4, 2, 1}}, {{3, 5, 2}, {4, 2, 3}}} {
		groups, group := shape[0], shape[1]
		l := draft{&backend.Launch{Kernel: r.kernel("locate"), Dims: i + 1, Groups: groups, Group: group}}
		copy(l.Surplus[:l.Dims], surplus[:])
		var want []uint32
		for z := range groups[2]*group[2] - l.Surplus[2] {
			for y := range groups[1]*group[1] - l.Surplus[1] {
				for x := range groups[0]*group[0] - l.Surplus[0] {
					want = append(want, uint32(1+x+y<<10+z<<20))
				}
			}
		}
		want = append(want, make([]uint32, len(want))...)
		out := r.holding(q, make([]byte, 4*len(want)))
		r.ok(q.Launch(l.buffer(out).Launch))
		r.expect(q, out, words(want...))
	}
}

func localArgumentsDoNotOverlap(r *rig) {
	const groups, group = 9, 25
	var want []uint32
	for i := range uint32(groups * group) {
		want = append(want, 7*i)
	}
	q := r.queue()
	for _, size := range []int64{4 * group, r.info.LocalMemory / 4} {
		out := r.holding(q, make([]byte, 4*len(want)))
		r.ok(q.Launch(line(r.kernel("scratch"), groups, group).buffer(out).local(size).local(size).Launch))
		r.expect(q, out, words(want...))
	}
}

// New memory often gets the handle of memory just freed, which a backend must not take for an unchanged argument.
func kernelFollowsItsBuffer(r *rig) {
	q, k := r.queue(), r.kernel("add")
	for i := range uint32(20) {
		m, err := r.ctx.Alloc(4)
		r.ok(err)
		r.ok(q.Write(Whole(m), words(i)))
		r.ok(q.Launch(Add(k, Whole(m), Whole(m), 100)))
		r.expect(q, Whole(m), words(i+100))
		r.ok(r.ctx.Free(m))
	}
}

func queuesLaunchOneKernelAtOnce(r *rig) {
	const goroutines, launches = 32, 500
	k, stride := r.kernel("add"), r.info.Alignment
	var queues []backend.Queue
	for range goroutines {
		queues = append(queues, r.queue())
	}
	slab := r.holding(queues[0], make([]byte, goroutines*stride))
	r.together(goroutines, func(i int) {
		own := window(slab, int64(i)*stride, 4)
		l := Add(k, own, own, uint32(i+1))
		for range launches {
			r.ok(queues[i].Launch(l))
			runtime.Gosched()
		}
		r.expect(queues[i], own, words(uint32(i+1)*launches))
	})
}

func whatAKernelTellsIsTrue(r *rig) {
	info := r.kernel("add").Info()
	assert.Positive(r, info.MaxGroupItems)
	assert.LessOrEqual(r, info.MaxGroupItems, r.info.MaxGroupItems)
	assert.Zero(r, info.RequiredGroup)
	assert.Less(r, info.LocalMemory, r.info.LocalMemory/2)
	if info.Params == nil {
		return
	}
	require.Len(r, info.Params, 4)
	for i, want := range []backend.ParamInfo{
		{Name: "out", Type: `int\*$`, Kind: backend.ArgBuffer, Size: 8},
		{Name: "in", Type: `int\*$`, Kind: backend.ArgBuffer, Size: 8, Const: true},
		{Name: "value", Type: `int$`, Kind: backend.ArgValue, Size: 4},
		{Name: "n", Type: `int$`, Kind: backend.ArgValue, Size: 4},
	} {
		got := info.Params[i]
		assert.Contains(r, []string{"", want.Name}, got.Name)
		assert.Regexp(r, "^$|"+want.Type, got.Type)
		assert.Contains(r, []backend.ArgKind{0, want.Kind}, got.Kind)
		assert.Contains(r, []int{0, want.Size}, got.Size)
		assert.Contains(r, []bool{false, want.Const}, got.Const)
	}
}

func binaryLoadsAgain(r *rig) {
	image, err := r.program.Binary()
	r.ok(err)
	if image == nil {
		assert.Equal(r, backend.Host, r.info.Backend, "only Go kernels have no binary form")
		return
	}
	loaded, err := r.ctx.Load(image)
	r.ok(err)
	clear(image)
	r.checkAdd(loaded)
}

// checkAdd runs a program's kernel "add", and closes the program.
func (r *rig) checkAdd(p backend.Program) {
	r.later(p.Close)
	k, err := p.Kernel("add")
	r.ok(err)
	q := r.queue()
	data := r.holding(q, words(1, 2))
	r.ok(q.Launch(Add(k, data, data, 10)))
	r.expect(q, data, words(11, 12))
}

func optionIsOneWord(r *rig) {
	folder, err := os.MkdirTemp("", "some dir")
	r.ok(err)
	r.later(func() error { return os.RemoveAll(folder) })
	r.ok(os.WriteFile(filepath.Join(folder, "extra.h"), []byte("#define FROM_HEADER 3\n"), 0o600))
	src := Source(r.info.Backend)
	src.Options = []string{"-DSUM=1 + 2", "-DFLAG", "-I" + folder}
	src.Text = "#include \"extra.h\"\n#if (SUM) != FROM_HEADER || FLAG != 1\n#error an option was lost\n#endif\n" +
		src.Text
	p, err := r.ctx.Build(src)
	r.ok(err)
	r.checkAdd(p)
}
