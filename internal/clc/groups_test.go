package clc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func TestAKernelHeedsGroupsIfAnythingThatItReachesDoes(t *testing.T) {
	const helpers = `#define ID(kind) get_##kind##_id(0)
		typedef local float Tile[16];
		int later(void);
		int (in_parentheses)(void) { return get_num_groups(0); }
		int outer(void) { return later(); }
		int later(void) { return ID(local); }
		int group_of(int i) { return i / 4; }
		kernel void other(local int *x) { barrier(CLK_LOCAL_MEM_FENCE); }
	`
	for body, ignores := range map[string]bool{
		"p[ID(global)] = get_global_size(0);":                                 true,
		"int group = group_of(1), barrier = 2; mem_fence(1);":                 true,
		"half h = read_imagef(0).x; atomic_inc(p); /* barrier(0) */":          true,
		`asm("sin.approx.f32 %0, %0;" : "+f"(*p)); printf("warp");`:           true,
		"p[get_group_id(1) * get_local_size(1) + get_local_id(1)] = 0;":       true,
		"p[get_group_id(1) * get_local_size(1) + get_local_id(0)] = 0;":       false,
		"p[2 * get_group_id(1) * get_local_size(1) + get_local_id(1)] = 0;":   false,
		"p[get_group_id(1) * get_local_size(1) + get_local_id(1) * 2] = 0;":   false,
		"barrier(CLK_GLOBAL_MEM_FENCE);":                                      false,
		"(barrier)(CLK_GLOBAL_MEM_FENCE);":                                    false,
		"*p = outer();":                                                       false,
		"*p = in_parentheses();":                                              false,
		"Tile t;":                                                             false,
		"__local int n;":                                                      false,
		"*p = sub_group_reduce_add(1);":                                       false,
		"*p = get_global_linear_id();":                                        false,
		"*p = __builtin_amdgcn_workitem_id_x();":                              false,
		`asm volatile("shfl.sync.down.b32 %0, %0, 1, 31, -1;" : "+r"(p[0]));`: false,
	} {
		kernels, _ := Texts(Input{
			Text: helpers + "kernel __attribute__((reqd_work_group_size(4, 1, 1))) void k(global int *p) {" + body + "}",
		})
		require.Contains(t, kernels, "k", body)
		assert.Equal(t, ignores, kernels["k"].IgnoresGroups, body)
	}
}

func TestASourceThatClaimsARangeFunctionsNameGetsWholeGroups(t *testing.T) {
	for start, ignores := range map[string]bool{
		"#define get_global_id(d) ((int)get_global_id(d))":                false,
		"#undef get_global_size":                                          false,
		"#if defined(get_global_offset)\n#endif":                          false,
		"size_t __attribute__((overloadable)) get_global_id(uint);":       false,
		"#define ID get_global_id(0)":                                     true,
		"#ifdef __CUDACC__\n#define get_global_id(d) threadIdx.x\n#endif": true,
	} {
		kernels, _ := Texts(Input{Text: start + "\nkernel void k(global int *p) { p[get_global_id(0)] = 1; }"})
		require.Contains(t, kernels, "k", start)
		assert.Equal(t, ignores, kernels["k"].IgnoresGroups, start)
	}
}

func TestAKernelsTextHasTheSourcesMacrosReplacedAndTheDriversLeft(t *testing.T) {
	kernels, macros := Texts(Input{Defines: map[string]string{"N": "2"}, Text: `#define FENCE CLK_LOCAL_MEM_FENCE
		#if FLT_RADIX == 2
		#pragma OPENCL FP_CONTRACT OFF
		#endif
		kernel void k(global float rows[][N], int __attribute__((unused)) n) { barrier(FENCE); **rows = NAN; }
		#pragma OPENCL FP_CONTRACT ON`})
	assert.Equal(t, []string{"FENCE", "N"}, macros)
	assert.Equal(t, []backend.ParamText{
		{Name: "rows", Declaration: "global float (*rows)[ 2 ] "},
		{Name: "n", Declaration: "int __attribute__ ( ( unused ) ) n "},
	}, kernels["k"].Params)
	assert.Equal(t, "#pragma OPENCL FP_CONTRACT OFF", strings.TrimSpace(kernels["k"].Pragmas))
	assert.Equal(t, "barrier ( CLK_LOCAL_MEM_FENCE ) ;\n* * rows = NAN ;\n", kernels["k"].Body)
}
