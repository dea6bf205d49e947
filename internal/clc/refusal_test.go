package clc

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// unreached has something that the subset lacks on each of its first lines. Each kernel is named for the line that it
// reaches.
const unreached = `float4 sample(read_only image2d_t image) { return read_imagef(image, (int2)(0)); }
constant sampler_t sampler = CLK_FILTER_NEAREST, another = {0};
typedef struct __attribute__((aligned(8))) Flags { int on : 1; } Flags __attribute__((aligned(8))), *Handle;
typedef struct Late Late; struct Late { half4 colour; };
int lanes(void); int counter;
int lanes(void) { for (int i = 0;;) { struct { int x; } on; return get_sub_group_size(); } }
int twice(void) { return 2 * lanes(); } int missing(void);
typedef int (*Callback)(int x); void wide(long long x); void wide(long long x) {}
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void line9(write_only image2d_t image) {}
kernel void line1(global int *x) { sample(0); }
kernel void line2(global int *x) { *x = another; }
kernel void line3(global int *x) { Handle h; }
kernel void line4(global Late *x) {}
kernel void line5(global int *x) { *x = counter; }
kernel void line6(global int *x) { *x = twice(); }
kernel void line8(global int *x) { *x = sizeof(Callback); }
kernel void line17(global int *x) { *x = missing(); }
kernel void fine(global int *x) { int image = 1, on = 2, sample = 3; *x = image + on + sample; }`

func TestOnlyTheKernelsThatReachWhatIsLackingAreRefused(t *testing.T) {
	translation, err := Translate(Input{Name: "a.cl", Text: unreached})
	require.NoError(t, err)
	require.Len(t, translation.Kernels, 10)
	for _, k := range translation.Kernels[:9] {
		var refusal *Error
		require.ErrorAs(t, k.Refusal, &refusal, k.Name)
		assert.Equal(t, k.Name, fmt.Sprint("line", refusal.Line), refusal)
		assert.NotContains(t, translation.Text, k.Name)
	}
	assert.NoError(t, translation.Kernels[9].Refusal)
	assert.Contains(t, translation.Text, "void fine_cl(")
}

func TestLargeLocalVariablesMoveToDynamicSharedMemory(t *testing.T) {
	translation, err := Translate(Input{Name: "a.cl", LocalMemory: 100_000, Text: `
		kernel void small() { local float t[1024]; }
		kernel void large() { local char c; local float4 t[4096]; }
		kernel void caller() { local int n[2]; large(); }
		kernel void huge() { local int n;
			local float t[25000]; }`})
	require.NoError(t, err)
	for i, want := range []int64{0, 16 + 65536, 16 + 65536 + 8} {
		assert.Equal(t, want, translation.Kernels[i].Shared, translation.Kernels[i].Name)
	}
	refusal := translation.Kernels[3].Refusal
	assert.ErrorContains(t, refusal, `a.cl:6: error: with "t" the kernel's local variables take 100004 bytes`)
	assert.ErrorContains(t, refusal, "LocalMemory")
}
