package cudasrc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/internal/clc"
)

// In each of these, what stands between « and » is host code.
var mixtures = []string{
	`«int main() { k<<<1, 1>>>(); }» __global__ void k() {} «int count = 0; void wait(int);»`,
	`struct A { int x; }; «struct B { A a; };» typedef A C; «using D = B;» __device__ C c;`,
	`enum E { ONE, TWO = 2 }; «enum F { THREE };» const int n = TWO; «const int m = 4;» __constant__ int t[n];`,
	`constexpr int f() { return 1; } «constexpr int g() { return 2; }» const dim3 d(1); __device__ int i = f() + d.x;`,
	`struct __align__(16) S { float (*law)(float); alignas(8) int a; decltype(a) b; V<sizeof(int)> v;
		int c = f(1); public: «S(int i) : a{i}, b(i) {} ~S(); int get() const { return a; }
		bool operator<(S) const;» S() = default; __device__ S &operator=(S) { return *this; } int last; };
		__global__ void k(S) {} «int S::other() { return 1; }»`,
	"#define FIELDS(T) T x, y;\nstruct P { FIELDS(int) «void show() {}» }; __device__ P p;",
	"#define HD __host__ __device__\n#define API HD inline\nAPI int f() { return 1; } «inline int g() { return 2; }»",
	"#define MAKE(name) __global__ void name() { helper(N); }\nconst int N = 1;\nMAKE(a)\n«void host() {}»",
	"#define BEGIN namespace n {\n#define END }\nBEGIN «void host() {}» __device__ int i; END",
	`namespace a::b { extern "C" { «void host() {}» __global__ void k() {} } } using namespace a::b;
		«using namespace std::chrono;» namespace cg = cooperative_groups; using namespace cg; «using std::cout;»`,
	"#if A\n«void f(int a) {»\n#else\n«void f() {»\n#endif\n«}» __device__ int i;" +
		"\n#if 0\nit's {\n#endif\n__device__ int j;",
	`«const char *text = R"x(} " __global__ )x"; char c = '{'; int n = 1'000;» /* { */ __device__ int i;`,
	`template <class T, int N = 2> struct R { T x; }; template <> struct R<int> {}; «template <class T> T host(T) {}»
		template <class T = int> __global__ void k(R<T>) {} «template class Stream<float>;»`,
	`const int N = 4; static_assert(N > 1, "few"); «static_assert(sizeof(Host) > 1);» __device__ int t[N];`,
	`struct Named {}; «struct Unnamed {};» «struct member {};» __device__ int f(int2 a) { return a.member; }`,
}

func TestOnlyHostCodeIsLeftOut(t *testing.T) {
	promoted := strings.NewReplacer("const int", "constexpr int")
	for _, mixture := range mixtures {
		var want strings.Builder
		for part := range strings.SplitSeq("»"+mixture, "«") {
			_, kept, _ := strings.Cut(part, "»")
			want.WriteString(kept + " ")
		}
		source := strings.NewReplacer("«", "", "»", "").Replace(mixture) + "\nvoid host(); __global__ void kernel();"
		got, _ := Read(clc.Input{Text: source}).DeviceCode([]string{"k<Named>"})
		want.WriteString("__global__ void kernel();")
		assert.Equal(t, strings.Fields(promoted.Replace(want.String())), strings.Fields(got), mixture)
	}
}

func TestAMistakeIsNotTakenForHostCode(t *testing.T) {
	for _, text := range []string{
		"no program at all", "void host() {}", "a mistake; __global__ void k() {}",
		"__globl__ void a() {} __global__ void k() {}",
	} {
		got, _ := Read(clc.Input{Text: text}).DeviceCode(nil)
		assert.Equal(t, text, got)
	}
}

func FuzzDeviceCodeKeepsEveryLineInPlace(f *testing.F) {
	for _, mixture := range mixtures {
		f.Add(strings.NewReplacer("«", "", "»", "").Replace(mixture))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") {
			t.Skip("it would read the machine's files")
		}
		unit := Read(clc.Input{Text: text})
		unit.DeviceVariable()
		got, _ := unit.DeviceCode(nil)
		assert.Equal(t, strings.Count(clc.Clean(text), "\n"), strings.Count(got, "\n"))
	})
}
