package layout_test

import (
	"fmt"
	"go/token"
	"go/types"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/layout"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// declared gives the layout of a type of OpenCL C.
func declared(t *testing.T, typ string) *layout.Type {
	kernels, err := clc.Kernels(clc.Input{Text: "typedef " + typ + " T; kernel void k(global T *p) {}"})
	require.NoError(t, err, typ)
	return kernels[0].Params[0].Layout
}

// goType makes the type that Go's compiler would of a spelling.
func goType(t *testing.T, spelling string) reflect.Type {
	checked, err := types.Eval(token.NewFileSet(), nil, token.NoPos, spelling)
	require.NoError(t, err, spelling)
	return reflected(checked.Type)
}

func reflected(typ types.Type) reflect.Type {
	switch typ := typ.(type) {
	case *types.Array:
		return reflect.ArrayOf(int(typ.Len()), reflected(typ.Elem()))
	case *types.Struct:
		var fields []reflect.StructField
		for f := range typ.Fields() {
			field := reflect.StructField{Name: f.Name(), Type: reflected(f.Type())}
			if !f.Exported() {
				field.PkgPath = "test"
			}
			fields = append(fields, field)
		}
		return reflect.StructOf(fields)
	}
	return reflect.TypeOf(map[types.BasicKind]any{
		types.Bool: false, types.Int8: int8(0), types.Uint8: uint8(0), types.Int16: int16(0), types.Uint16: uint16(0),
		types.Int32: int32(0), types.Uint32: uint32(0), types.Int64: int64(0), types.Uint64: uint64(0),
		types.Float32: float32(0), types.Float64: 0.0, types.Complex64: complex64(0), types.Complex128: 0i,
	}[typ.(*types.Basic).Kind()])
}

const (
	particle = "struct { float charge; float4 x; }"
	nested   = "struct { int n; struct { float mass; int id; } bodies[2]; }"
)

func TestWhatIsReadRightlyPassesAsAValueAndAsAnElement(t *testing.T) {
	for _, c := range [][2]string{
		{"uint", "int32"}, {"half", "uint16"}, {"bool", "bool"},
		{"float2", "complex64"}, {"double2", "complex128"}, {"struct { float re, im; }", "complex64"},
		{"float3", "[4]float32"}, {"float3", "struct{ X, Y, Z, _ float32 }"},
		{"float3", "struct{ At [3]float32; ID int32 }"}, {"float4", "struct{ X, Y, Z, _ float32 }"},
		{particle, "struct{ Charge float32; _ [3]float32; X [4]float32 }"},
		{particle, "struct{ Q float32; Pad [12]byte; X, Y, Z, W float32 }"},
		{particle, "[8]float32"}, {particle, "[32]byte"},
		{"struct { int n, pad0; double x; }", "struct{ N int32; X float64 }"},
		{"struct { float a; int _unused[3]; }", "struct{ A float32; _ [3]float32 }"},
		{"struct { int stride, p; }", "struct{ Stride, Padding int32 }"},
		{"struct { int n, reserved; }", "struct{ N, Capacity int32 }"},
		{"struct { int n, N; }", "struct{ Few, N int32 }"},
		{"struct { int cell_size; struct { float x, y; }; }", "struct{ CellSize int32; X, Y float32 }"},
		{"struct { int tag; union { int i; float f; } u; }", "struct{ Tag int32; F float32 }"},
		{nested, "struct{ N int32; Bodies [2]struct{ Mass float32; ID uint32 } }"},
	} {
		kernel, given := declared(t, c[0]), goType(t, c[1])
		assert.NoError(t, kernel.CheckValue(given), c)
		assert.NoError(t, kernel.CheckElements(given), c)
	}
}

func TestWhatWouldBeMisreadIsNamedWithBothOffsets(t *testing.T) {
	for _, c := range [][3]string{
		{"struct { int n; float dt; }", "struct{ Dt float32; N int32 }",
			"the kernel has dt at byte 4, and Go has Dt at byte 0"},
		{"struct { float dx, dt; }", "struct{ Dt, Dx float32 }",
			"the kernel has dt at byte 4, and Go has Dt at byte 0"},
		{"struct { int n; float dt; }", "struct{ Step float32; Count int32 }",
			"the kernel has n (int) at byte 0, where Go has Step (float32) at byte 0"},
		{particle, "struct{ Charge float32; X [4]float32; _ [3]float32 }",
			"the kernel has x at byte 16, and Go has X at byte 4"},
		{particle, "struct{ Charge float32; X [4]float32 }", "the kernel has x at byte 16, and Go has X at byte 4"},
		{particle, "struct{ Q float32; At [4]float32; Pad [3]float32 }",
			"Go has At[0] at byte 4, where the kernel has padding, and the kernel has x[0] at byte 16"},
		{"struct { int a, b; double c; }", "struct{ A int32; C float64 }",
			"the kernel has b (int) at byte 4, where Go has padding, and Go has C at byte 8"},
		{"struct { float a, b; }", "struct{ A, _ float32 }",
			"the kernel has b (float) at byte 4, where Go has padding"},
		{nested, "struct{ N int32; Bodies [2]struct{ ID int32; Mass float32 } }",
			"the kernel has bodies[0].id at byte 8, and Go has Bodies[0].ID at byte 4"},
		{nested, "struct{ N int32; M float32; I int32; Rest [2]float32 }",
			"the kernel has bodies[1].id (int) at byte 16, where Go has Rest[1] (float32) at byte 16"},
		{"struct { float q, pad[3]; float4 x; }", "struct{ Q float32; At [4]float32; _ [3]float32 }",
			"the kernel has x[1] (float) at byte 20, where Go has padding"},
		{"struct { int pad_x, pad_y; }", "struct{ PadY, PadX int32 }",
			"the kernel has pad_y at byte 4, and Go has PadY at byte 0"},
		{"struct { float3 p, v; }", "struct{ At, Speed [3]float32; _ [2]float32 }",
			"Go has Speed[0] at byte 12, where the kernel has padding, and the kernel has v[0] at byte 16"},
		{"struct { float3 p, v; }", "struct{ A, B, C, D, E, F float32; _ [2]float32 }",
			"the kernel has v[2] (float) at byte 24, where Go has padding"},
		{"struct { float c[4]; }", "struct{ C [3]float32; _ float32 }",
			"the kernel has c[3] (float) at byte 12, where Go has padding"},
		{"struct { int a, b; }", "int64", "the kernel has a (int) at byte 0, where Go has int64 at byte 0"},
		{"double4", "[8]float32", "the kernel has double at byte 0, where Go has float32 at byte 0"},
		{"int2", "complex64", "the kernel has int at byte 0, where Go has float32 at byte 0"},
	} {
		kernel, given := declared(t, c[0]), goType(t, c[1])
		for _, err := range []error{kernel.CheckValue(given), kernel.CheckElements(given)} {
			assert.ErrorContains(t, err, c[2])
			assert.ErrorContains(t, err, kernel.GoType())
		}
	}
}

// The structs of CUDA C++ are all partial.
func TestMisplacedPaddingIsRefusedWhereAGapMayHoldAMember(t *testing.T) {
	kernel := *declared(t, particle)
	kernel.Partial = true
	for spelling, passes := range map[string]bool{
		"struct{ Q float32; At [4]float32; _ [3]float32 }":           false,
		"struct{ Q, A, B, C, D float32; Pad [3]float32 }":            false,
		"struct{ Q float32; _ [12]byte; A, B, C, _ float32 }":        true,
		"struct{ Q float32; Bits, _, _ int32; Position [4]float32 }": true,
	} {
		err := kernel.CheckValue(goType(t, spelling))
		assert.Equal(t, passes, err == nil, "%s: %v", spelling, err)
	}
}

func TestNumbersAndVectorsMayComeInPartsOrInRunsButStructsComeWhole(t *testing.T) {
	for c, passes := range map[[2]string]bool{
		{particle, "byte"}: true, {"double", "byte"}: true, {"float4", "float32"}: true, {"float3", "float32"}: true,
		{"float4", "complex64"}: true, {"float", "[3]float32"}: true, {"float2", "[2][4]float32"}: true,
		{"float", "struct{ X, Y, Z, _ float32 }"}: true, {"struct { int a, b; }", "[3]struct{ A, B int32 }"}: true,
		{"float3", "[3]float32"}: false, {"double4", "[4]float32"}: false, {"float2", "[3]float32"}: false,
		{"int", "bool"}: false, {"char", "int32"}: false, {"half", "float32"}: false, {"int", "int64"}: false,
		{"float", "struct{ X float32; N int32 }"}: false, {"struct { float x, y; }", "float32"}: false,
		{"struct { float x, y; }", "struct{ X, Y, Z, W float32 }"}: false,
	} {
		err := declared(t, c[0]).CheckElements(goType(t, c[1]))
		assert.Equal(t, passes, err == nil, "%v: %v", c, err)
	}
}

func TestTheGoTypeIsSpeltAsAProgrammerWould(t *testing.T) {
	assert.Equal(t, "struct{ Charge float32; _ [12]byte; X [4]float32; CellID uint16; _ [14]byte }",
		declared(t, "struct { float charge; float3 x; ushort cell_ID; }").GoType())
}

func randomType(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(3) == 0 {
		scalar := []string{"char", "uchar", "short", "uint", "long", "float", "double"}[random.IntN(7)]
		return scalar + []string{"", "", "", "2", "3", "8"}[random.IntN(6)]
	}
	text := []string{"struct", "struct", "struct", "struct __attribute__((packed))", "union"}[random.IntN(5)] + " { "
	for i := range 1 + random.IntN(4) {
		text += fmt.Sprintf("%s f%d%s; ", randomType(random, depth-1), i, []string{"", "", "[3]"}[random.IntN(3)])
	}
	return text + "}"
}

func TestTheGoTypeThatAnErrorShowsAlwaysPasses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range slow.Pick(40, 400) {
		text := randomType(random, 3)
		kernel := declared(t, text)
		given := goType(t, kernel.GoType())
		require.NoError(t, kernel.CheckValue(given), text)
		require.NoError(t, kernel.CheckElements(given), text)
	}
}
