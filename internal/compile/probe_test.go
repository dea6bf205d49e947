package compile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCUDACompilerTellsWhereAStructsMembersLie(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		var wide strings.Builder
		for i := range 300 {
			fmt.Fprintf(&wide, "double member%d; ", i)
		}
		p := d.build(t, Source{CUDA: `struct Base { char tag; };
			template <class T> struct Particle : Base {
				enum class Sort : short { ion } sort;
				const T table[2][3];
				float4 at;
				union { int i; float f; };
				unsigned bits : 3;
				static constexpr int count = 3;
				float *next;
				struct { bool alive; alignas(8) unsigned id; } inner;
				__device__ T mass() const { return hidden; }
			private:
				T hidden;
			};
			struct Wide { ` + wide.String() + `};
			#define at "a macro"
			typedef const volatile float3 Row[2];
			__global__ void k(Particle<float> *all, Base one, Row *rows, const void *any) {}
			__global__ void wide(Wide *w) {}`}, "")
		assert.Equal(t, []string{
			"Particle<...>* all: buffer of struct{ Tag int8; _ [1]byte; Sort int16; Table [2][3]float32; _ [4]byte; " +
				"At [4]float32; _ [8]byte; Next uint64; Inner struct{ Alive int8; _ [7]byte; Id uint32; _ [4]byte }; " +
				"_ [16]byte }",
			"Base one: 1-byte value of struct{ Tag int8 }",
			"Row* rows: const buffer of [3]float32",
			"const void* any: const buffer",
		}, describeParams(params(t, p, "k")))
		assert.Len(t, params(t, p, "wide")[0].Layout.Fields, 300)
	})
}
