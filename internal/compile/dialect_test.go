package compile

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func layoutSnippets() []snippet {
	return []snippet{
		expect(`I(sizeof(Wide)); I(__alignof__(Wide)); I(sizeof(struct { char a; Wide w; })); I(sizeof(Roomy));
			I(sizeof(struct { Roomy a; int b; })); Wide w; I((size_t)&w % 64); I((char *)(&w + 1) - (char *)&w);`,
			32, 64, 128, 4, 16, 0, 32),
		expect(`I(sizeof(Mixed)); I(__builtin_offsetof(Mixed, n)); I(__builtin_offsetof(Mixed, z)); I(sizeof(Tight));
			I(__builtin_offsetof(Tight, s[1])); I(sizeof(Paired)); I(sizeof(Either));`, 48, 20, 36, 17, 15, 10, 8),
		expect(`global const Loose *p = (global const Loose *)(in + one); I4(p[1]); I2(p->wx); I(p[1].z);`,
			5, 6, 7, 8, 4, 1, 7),
		expect(`local Loose *p = (local Loose *)(first + one); *p = w; p->yx += 10; (*p)++; p->w = 0;
			I4(vload4(0, first + 1));`, 12, 9, 4, 0),
		expect(`local Tight *p = (local Tight *)first + one; *p = (Tight){1, w.xy, {3, 4}, {5, 6}}; p->v.y *= seven;
			p->s[one]--; p[1] = p[0]; I2(p[1].v); I(flipped(p[1].inner).lo); I(p[1].s[1]);
			I(((local char *)first)[18]);`, 1, -14, 4, 5, 1),
		expect(`Mixed m[2] = {[1] = {.n = seven}}; m[zero] = MIXED; I(m[0].v.w); I(m[0].n + m[one].n); I(m[0].r);
			I(m[0].z);`, 2, 10, 4, 5),
		expect(`volatile struct Inner a = {one, two}, b; b = a; struct Inner c = b; I(c.hi);`, 2),
		expect(`Either e = {.pair = w.xy}; I(e.pair.y); F(either(one)); F(origin_z(&WIDE));`, -2, 2.5, 3.),
		expect(`enum __attribute__((packed)) Small { S = 200 }; enum Top { T = 0x80000000 };
			enum Both { N = -1, P = T };
			I(sizeof(enum Small)); I(sizeof T); I(T > 0); I(sizeof(enum Both)); I(sizeof N);`, 1, 4, 1, 8, 4),
		expect(`ushort bits[4] = {0}; vstore_half2(v.zw, 1, (half *)bits); I(bits[2]); F(vload_half(3, (half *)bits));
			I(sizeof(half));`, 0x4200, 4., 2),
	}
}

func dialectSnippets() []snippet {
	return []snippet{
		expect(`constant char *s = "a\tb" "\101"; char t[] = "xy", u[5] = "z"; I(s[one]); I(s[3]); I(sizeof t); I(u[4]);
			I(sizeof "four"); I(NAMES[one][1]); I(NAMES[two][3]); I(__func__[zero]); I('ab');`,
			9, 65, 3, 0, 5, 1, 103, 100, 0x6162),
		expect(`int *p = (int *)(size_t)(int[]){one, seven}; p[0]++;
			I(p[0] + p[1]); I(((struct Inner){1, two}.lo += 4)); I((sizeof (int[]){1, 2, 3}));`, 9, 5, 12),
		expect(`bool b = one; I2((int2)b); I2((int2)(b)); int2 c = b; I(c.y); b--; I(b);`, -1, -1, 1, 1, -1, 0),
		expect(`float4 a = {v.zw, 0, one}; F4(a);`, 3., 4., 0., 1.),
		expect(`enum { N = (int)(0.5 * 4) }; int a[(int)2.9f + N]; I(sizeof a);
			int odd_one(int); I(odd_one(two));`, 16, 5),
		expect(`I(which((short)one)); I(which(third)); I(which(in)); I(which(first)); I((abs((struct Inner){1, two})));
			I(abs(-seven));`, 1, 2, 3, 4, 3, 7),
		expect(`__typeof__(v.xy) a = v.zw; F(a.y); I(({ int n = seven; if (one) n++; n * 2; }));
			_Static_assert(sizeof a == 8, ""); if (__builtin_expect(seven, 0)) I(1);`, 4., 16, 1),
		expect(`typedef int Three __attribute__((ext_vector_type(3))); Three t = w.xyz; I(sizeof t); I(t.z);
			int a$ = one, größe = two; I(a$ + größe);`, 16, 3, 3),
		expect(`I(ilogb(0.0f * one) == FP_ILOGB0); I(ilogb(NAN * one) == FP_ILOGBNAN);`, 1, 1),
		expect(`if (zero) printf("%.1v4hlf %#v2hhx %*d%%", v, (uchar2)(1), 3, one); I(1);`, 1),
	}
}

const assemblyText = `kernel void k(global uint *out) {
	local uint sum[2];
	uint lane, both = 5;
	float2 v = 0;
	sum[0] = sum[1] = 0;
	barrier(CLK_LOCAL_MEM_FENCE);
	asm("mov.u32 %0, %%laneid;" : "=r"(lane));
	asm volatile("red.shared.add.u32 [%0], %1;" : : "l"(sum), "r"(lane) : "memory");
	asm volatile("red.shared.add.u32 [%0], %1;" : : "r"((uint)(size_t)(sum + 1)), "n"(2) : "memory");
	asm volatile("red.global.add.f32 [%0], %1;" :: "l"(out), "f"(0.5f) : "memory");
	__asm__("{ .reg .u32 t; shl.b32 t, %[n], 1;\n\t" "add.u32 %[n], t, %[by]; }" : [n] "+r"(both) : [by] "r"(3));
	asm("mov.b32 %0, %1;" : "=f"(v.y) : "r"(0x40400000));
	barrier(CLK_LOCAL_MEM_FENCE);
	out[1] = sum[0], out[2] = sum[1], out[3] = both, out[4] = v.y;
}`

func TestOpenCLsOptionsChooseHowATranslationDivides(t *testing.T) {
	for options, approximate := range map[string]bool{
		"-w": false, "-cl-mad-enable": true, "-cl-unsafe-math-optimizations": true,
		"-cl-mad-enable -cl-fp32-correctly-rounded-divide-sqrt": false,
	} {
		f, err := pick(cudaDevice, Source{OpenCL: ";", OpenCLOptions: strings.Fields(options)})
		require.NoError(t, err)
		assert.Equal(t, approximate, slices.Contains(f.options, "--prec-div=false"), options)
	}
}

func TestARefusedKernelIsABuildErrorAndTheOthersAreFound(t *testing.T) {
	program, err := Build(&contextDouble{}, cudaDevice, Source{Name: "a.cl", OpenCL: `kernel void fine() {}
		kernel void draw(write_only image2d_t image) {}`}, "")
	require.NoError(t, err)
	_, _, err = program.Kernel("fine")
	require.NoError(t, err)
	_, _, err = program.Kernel("draw")
	require.ErrorAs(t, err, new(*backend.BuildError))
	assert.ErrorContains(t, err, "a.cl:2: error: write_only is not in the portable subset")
}

// runOneGroup launches the kernel k with one buffer of zeros, and gives its words afterwards.
func (d device) runOneGroup(t *testing.T, text string, items, words int) []uint32 {
	kernel, _, err := d.build(t, Source{OpenCL: text}, "").Kernel("k")
	require.NoError(t, err)
	output, values := d.run(t, &backend.Launch{
		Kernel: kernel, Dims: 1, Groups: [3]int{1, 1, 1}, Group: [3]int{items, 1, 1},
		Args: []backend.Arg{d.buffer(t, make([]byte, 4*words))},
	}), make([]uint32, words)
	_, err = binary.Decode(output, binary.LittleEndian, values)
	require.NoError(t, err)
	return values
}

func TestInlinePTXMeansTheSameOnBothOfNVIDIAsDrivers(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		if d.info.Backend != backend.CUDA && d.info.Platform != "NVIDIA CUDA" {
			t.Skip("only NVIDIA's devices take PTX")
		}
		require.Equal(t, []uint32{math.Float32bits(16), 32 * 31 / 2, 64, 13, 3}, d.runOneGroup(t, assemblyText, 32, 5))
	})
}

func TestALocalArrayMayBeLargerThanCUDAsStaticSharedMemory(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		if d.info.LocalMemory < 64<<10 {
			t.Skipf("a group has only %d bytes", d.info.LocalMemory)
		}
		require.Equal(t, []uint32{16383, 16382}, d.runOneGroup(t, `kernel void k(global uint *out) {
			local float t[16384];
			for (int i = get_local_id(0); i < 16384; i += 2) t[i] = i;
			barrier(CLK_LOCAL_MEM_FENCE);
			out[get_local_id(0)] = t[16383 - get_local_id(0)];
		}`, 2, 2))
	})
}
