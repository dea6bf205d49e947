// Package builtin has the kernels that packages ops and group share.
package builtin

import (
	_ "embed"
	"math/bits"
	"reflect"
	"strconv"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/compile"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Number is ops.Number.
type Number interface {
	~int32 | ~uint32 | ~int64 | ~uint64 | ~int | ~uint | ~float32 | ~float64
}

// Op is a way to reduce two numbers to one. The values are those of kernels.cl.
type Op int32

// The operations.
const (
	Sum Op = iota
	Min
	Max
)

//go:embed kernels.cl
var text string

// Call is a public function. Its kernels bear its name in errors and timelines.
type Call string

// own gives a kernel under the call's name, and lets it take the buffers of any device that shares its context.
func (c Call) own(k *devmgr.Kernel) *devmgr.Kernel {
	return engine.With(k, &engine.Kernel{Name: string(c) + " " + k.Name(), WholeContext: true})
}

// CheckQueue refuses a queue that is nil, closed or failed.
func CheckQueue(q *devmgr.Queue) error {
	if q == nil {
		return engine.ErrNilQueue
	}
	return engine.Of(q).Check()
}

// Kernels is the kernels for one type of element on one device. Their launches take the buffers of any device that
// shares the context, and rely on the caller to have checked the lengths.
type Kernels[T Number] struct {
	tiles, finish, combine, scan *devmgr.Kernel
	group                        int
}

// Uses says which of the Kernels a call needs. Only those are built, since its first use waits for them.
type Uses int

// The bits are those of kernels.cl.
const (
	UsesTiles Uses = 1 << iota
	UsesFinish
	UsesCombine
	UsesScan
)

// memoKey finds a device's kernels. It holds a pointer and nothing else, so that a look-up makes no Go allocation.
type memoKey[T any] struct{ call *Call }

// For gives the kernels of a call on a device. The first time for each type, it blocks while they are built. A call's
// uses never change.
func For[T Number](d *devmgr.Device, call *Call, uses Uses) (*Kernels[T], error) {
	if known, ok := engine.Of(d).Memo.Load(memoKey[T]{call}); ok {
		return known.(*Kernels[T]), nil
	}
	info := d.Info()
	if reflect.TypeFor[T]().Kind() == reflect.Float64 && !info.Doubles {
		return nil, errclass.Invalidf("%s has no double precision", d)
	}
	k, err := build[T](d, *call, groupFor(info), uses)
	if err == nil {
		engine.Of(d).Memo.Store(memoKey[T]{call}, k)
	}
	return k, err
}

// groupFor chooses the work items in a group. A CPU runs them in turn anyway, and compiles a single one much sooner.
func groupFor(info devmgr.Info) int {
	if !info.GPU {
		return 1
	}
	return 1 << (bits.Len(uint(min(info.MaxGroupItems, lanes))) - 1)
}

func build[T Number](d *devmgr.Device, call Call, group int, uses Uses) (*Kernels[T], error) {
	k := &Kernels[T]{group: group}
	program, err := d.Build(Source[T](group, uses))
	if err != nil {
		return nil, err
	}
	kernels := [...]**devmgr.Kernel{&k.tiles, &k.finish, &k.combine, &k.scan}
	for bit, name := range [...]string{"tiles", "finish", "combine", "scan"} {
		if uses>>bit&1 == 0 {
			continue
		}
		found, err := program.Kernel(name)
		if err != nil {
			return nil, err
		}
		*kernels[bit] = call.own(found)
	}
	return k, nil
}

// Source is the program for one type of element, and groups of so many work items.
func Source[T Number](group int, uses Uses) devmgr.Source {
	return devmgr.Source{
		Name: "gpuyard/kernels.cl", OpenCL: text, Go: goKernels[T](),
		Defines: defines(reflect.TypeFor[T](), group, uses),
	}
}

func defines(element reflect.Type, group int, uses Uses) map[string]string {
	name, limit := "int", "INT"
	if element.Size() == 8 {
		name, limit = "long", "LONG"
	}
	t, u, lowest, highest, floating := name, "u"+name, limit+"_MIN", limit+"_MAX", "0"
	switch zero := reflect.Zero(element); {
	case zero.CanUint():
		t, lowest, highest = u, "0", "U"+highest
	case zero.CanFloat():
		t = map[uintptr]string{4: "float", 8: "double"}[element.Size()]
		u, lowest, highest, floating = t, "-INFINITY", "INFINITY", "1"
	}
	doubles := "0"
	if t == "double" {
		doubles = "1"
	}
	return map[string]string{
		"T": t, "U": u, "LOWEST": lowest, "HIGHEST": highest, "FLOATING": floating, "DOUBLES": doubles,
		"SIZE": strconv.Itoa(int(element.Size())), "GROUP": strconv.Itoa(group), "USES": strconv.Itoa(int(uses)),
		compile.OwnKernels: "",
	}
}

func (k *Kernels[T]) groups(n int) devmgr.Grid { return devmgr.Range(n * k.group).Group(k.group) }

// Tiles writes the message of one part: that of a, or of a times b unless b is empty. If a is empty too, it writes the
// operation's identity.
func (k *Kernels[T]) Tiles(q *devmgr.Queue, op Op, m Message, dst, a, b devmgr.Buffer[T]) error {
	return q.Launch(k.tiles, k.groups(max(m.tiles, 1)), dst, a, b, int64(a.Len()), int32(m.head), int32(m.tail), op)
}

// Finish reduces the messages of all the parts of n elements, and writes the result to each of x that is not empty. Cut
// holds the division's CutTiles.
func (k *Kernels[T]) Finish(q *devmgr.Queue, op Op, n int, cut devmgr.Buffer[int32], messages devmgr.Buffer[T],
	x *[Fan]devmgr.Buffer[T],
) error {
	return q.Launch(k.finish, k.groups(1), messages, int64(n), cut, int32(cut.Len()), op,
		x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7])
}

// Combine reduces those of x that are not empty, element by element and in order, and writes the results to them all.
func (k *Kernels[T]) Combine(q *devmgr.Queue, op Op, x *[Fan]devmgr.Buffer[T]) error {
	n := x[0].Len()
	return q.Launch(k.combine, devmgr.Range(n), int64(n), op, x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7])
}

// Scan writes the exclusive sums of each tile of src, starting from the tile's offset, or from 0 if there are none.
func (k *Kernels[T]) Scan(q *devmgr.Queue, dst, src, offsets devmgr.Buffer[T]) error {
	return q.Launch(k.scan, k.groups(tilesOf(src.Len())), dst, src, offsets, int64(src.Len()))
}

// Check refuses a buffer that is freed, that a kernel on the device cannot address, or that is not n elements long.
func Check[T any](d *devmgr.Device, b devmgr.Buffer[T], n int) error {
	if err := engine.Of(d).CheckArgument(engine.Of(b)); err != nil {
		return err
	}
	if b.Len() != n {
		return errclass.Invalidf("its length is %d, and must be %d", b.Len(), n)
	}
	return nil
}

// CheckWritable is Check for a buffer that will be written.
func CheckWritable[T any](d *devmgr.Device, b devmgr.Buffer[T], n int) error {
	if err := Check(d, b, n); err != nil {
		return err
	}
	return engine.Of(b).CheckWritable(engine.Of(d).Manager)
}
