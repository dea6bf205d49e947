package backendtest

import (
	_ "embed"
	"encoding/binary"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

var (
	//go:embed kernels.cl
	openCLKernels string
	//go:embed kernels.cu
	cudaKernels string
)

// Source gives the suite's kernels in the language of the named backend, for a backend's own tests.
func Source(name string) backend.Source {
	switch name {
	case backend.OpenCL:
		return backend.Source{Name: "kernels.cl", Text: openCLKernels, Kernels: map[string]backend.KernelText{
			"locate": {IgnoresGroups: true, Params: []backend.ParamText{{Name: "out", Declaration: "global uint *out"}}},
		}}
	case backend.CUDA:
		return backend.Source{Name: "kernels.cu", Text: cudaKernels}
	default:
		return backend.Source{Name: "kernels.go", Go: map[string]backend.GoKernel{
			"add": add, "echo": echo, "locate": locate, "scratch": scratch, "churn": churn,
		}}
	}
}

// Add is a launch of Source's kernel "add", which sets each uint32 of the window out to that of in plus value.
func Add(k backend.Kernel, out, in backend.Ref, value uint32) *backend.Launch {
	const group = 64
	n := uint32(out.Size / 4)
	l := line(k, (int(n)+group-1)/group, group)
	return l.buffer(out).buffer(in).value(words(value)).value(words(n)).Launch
}

// Churn is a launch of Source's kernel "churn", which takes time in proportion to rounds and writes one uint32.
func Churn(k backend.Kernel, out backend.Ref, rounds uint32) *backend.Launch {
	return line(k, 1, 1).buffer(out).value(words(rounds)).Launch
}

// Whole is the window that is all of m.
func Whole(m *backend.Memory) backend.Ref { return backend.Ref{Memory: m, Size: m.Size} }

// draft is a launch that is being given its arguments.
type draft struct{ *backend.Launch }

func line(k backend.Kernel, groups, group int) draft {
	return draft{&backend.Launch{Kernel: k, Dims: 1, Groups: [3]int{groups, 1, 1}, Group: [3]int{group, 1, 1}}}
}

func (d draft) buffer(r backend.Ref) draft {
	d.Args = append(d.Args, backend.Arg{Kind: backend.ArgBuffer, Ref: r, Size: r.Size})
	return d
}

func (d draft) value(bytes []byte) draft {
	d.Args = append(d.Args, backend.Arg{Kind: backend.ArgValue, At: len(d.Values), Size: int64(len(bytes))})
	d.Values = append(d.Values, bytes...)
	for len(d.Values)%8 != 0 {
		d.Values = append(d.Values, 0xEE) // a backend that reads past a value's end shows it
	}
	return d
}

func (d draft) local(size int64) draft {
	d.Args = append(d.Args, backend.Arg{Kind: backend.ArgLocal, Size: size})
	return d
}

func words(values ...uint32) (bytes []byte) {
	for _, value := range values {
		bytes = binary.NativeEndian.AppendUint32(bytes, value)
	}
	return bytes
}

func elements[T uint8 | uint16 | uint32 | uint64](arg backend.GoArg) []T {
	return unsafe.Slice((*T)(arg.Pointer), arg.Size/int64(unsafe.Sizeof(T(0))))
}

func add(part backend.Part, args []backend.GoArg) {
	out, in := elements[uint32](args[0]), elements[uint32](args[1])
	value, n := elements[uint32](args[2])[0], elements[uint32](args[3])[0]
	for i := part.Lo[0]; i < min(part.Hi[0], int(n)); i++ {
		out[i] = in[i] + value
	}
}

func echo(_ backend.Part, args []backend.GoArg) {
	out := elements[uint64](args[0])
	out[0] = uint64(elements[uint8](args[1])[0])
	out[1] = elements[uint64](args[2])[0]
	out[2] = uint64(elements[uint16](args[3])[0])
	for i, field := range elements[uint32](args[4]) {
		out[3+i] = uint64(field)
	}
	out[6] = 0
	if args[5].Pointer != nil {
		out[6] = 1
	}
}

func locate(part backend.Part, args []backend.GoArg) {
	out := elements[uint32](args[0])
	for z := part.Lo[2]; z < part.Hi[2]; z++ {
		for y := part.Lo[1]; y < part.Hi[1]; y++ {
			for x := part.Lo[0]; x < part.Hi[0]; x++ {
				out[(z*part.Size[1]+y)*part.Size[0]+x] += uint32(1 + x + y<<10 + z<<20)
			}
		}
	}
}

func scratch(part backend.Part, args []backend.GoArg) {
	out, first, second := elements[uint32](args[0]), elements[uint32](args[1]), elements[uint32](args[2])
	for i := part.Lo[0]; i < part.Hi[0]; i++ {
		item := i % part.Group[0]
		first[item], second[item] = uint32(2*i), uint32(5*i)
		out[i] = first[item] + second[item]
	}
}

func churn(_ backend.Part, args []backend.GoArg) {
	elements[uint32](args[0])[0] = churned(elements[uint32](args[1])[0])
}

func churned(rounds uint32) uint32 {
	x := uint32(1)
	for range rounds {
		x = (x^x>>15)*1664525 + 1013904223
	}
	return x
}
