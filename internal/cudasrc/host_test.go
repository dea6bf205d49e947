package cudasrc

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/internal/clc"
)

// These tests need no compiler. Package compile has those that compare a file's meaning with nvcc's.

// In each of these, «old|new» is replaced before the compiler has seen anything, and ^ marks where it then reports an
// error. ‹old|new› is replaced for that error.
var mixtures = []string{
	`«int main() { k<<<1, 1>>>(); }|» __global__ void k() {} «int count = 0;|» void wait(int); «void k(int);|»`,
	`int f(int n) «{ return n; }|;» void g() {} «float *x, y[2];|void x(#) = delete;» __device__ int h(int x);`,
	`struct A { int x; }; ‹struct B { ^Host a; };|› typedef A C; ‹using D = ^B;|› __device__ C c;`,
	`struct Kept { ^Host a; }; template <> struct Kept<int> { ^Host a; }; __global__ void k(Kept) {}`,
	`template <> constexpr int w<^Host> = 4; template <> struct n::T<^Host> {}; __device__ int i = w<int> + T<int>::v;`,
	`«const|constexpr» int n = 2; ‹const int m = ^f();|void m(#) = delete;› __constant__ int t[n + m];`,
	`constexpr int f() { return ^h; } ‹constexpr int g() { return ^h; }|› __device__ int i = f();`,
	`struct __align__(16) S { float (*law)(float); alignas(8) int a; decltype(a) b; V<sizeof(int)> v;
		int c = f(1); public: S(int i) «: a{i}, b(i) {}|;» ~S(); int get() const «{ return a; }|;»
		bool operator<(S) const; S() = default; __device__ S &operator=(S) { return *this; } int last; };
		__global__ void k(S) {} «int S::other() { return 1; }|»`,
	`struct S { ‹S(^Host);|S(#);› ‹virtual ^Host name();|virtual void #() {}›
		virtual void show() «{ f(); }|{ __trap(); }»
		‹static const ^Host h;|› «static int count;|» ^Host operator=(S); };
		__global__ void k(S) {} «Host S::h;|»`,
	"#define FIELDS(T) T x, y;\nstruct P { FIELDS(int) void show() «{ f(); }|;» }; __device__ P p;",
	"#define HD __host__ __device__\n#define API HD inline\nAPI int f() { return 1; } int g() «{ return 2; }|;»",
	"#define BEGIN namespace n {\n#define END }\nBEGIN void f() «{ g(); }|;» __device__ int i; END",
	"#define HEAD(k) __device__ int k##_n; __global__ void k()\nHEAD(a) { int x = 1; if (x) { f(); } }",
	`namespace a::b { extern "C" { void f() «{ g(); }|;» __global__ void k() {} } } using namespace a::b;
		‹using namespace std::^chrono;|› ‹using std::^cout;|›`,
	`const char *text = R"x(} " __global__ )x"; «char c = '{';|»
		«int n = 1'000;|» /* { */ __device__ int i;`,
	`‹template class ^Named<Host>;|› struct Named { ^Host h; }; ‹struct member { ^Host h; };|›
		__device__ int f(int2 a) { return a.member; }`,
	`^Host asked(); ‹^Host unasked();|› auto typed() { return 1; } __device__ int i[sizeof(asked(), typed())];`,
}

var (
	replacement = regexp.MustCompile(`(?s)[«‹](.*?)\|(.*?)[»›]`)
	ourNames    = regexp.MustCompile(hostCodeType + `(<\d+>|_\d+)`)
)

func sourceOf(mixture string) string {
	return strings.ReplaceAll(replacement.ReplaceAllString(mixture, "$1"), "^", "")
}

func TestOnlyBodiesVariablesAndWhatIsRejectedAreLeftOut(t *testing.T) {
	const rest = "\nvoid host(); __global__ void kernel();"
	words := func(text string) []string {
		text = strings.NewReplacer(outsideAnyBlock, "", `extern "C++"`, "", "^", "", ";", " ; ").Replace(text)
		return strings.Fields(ourNames.ReplaceAllString(text, "#"))
	}
	for _, mixture := range mixtures {
		unit := Read(clc.Input{Text: sourceOf(mixture) + rest})
		host, at := newHostCode(unit, []string{"k<Named>"}), 0
		before := strings.Split(replacement.ReplaceAllString(mixture, "$1"), "^")
		for _, part := range before[:len(before)-1] {
			at += len(part)
			host.reject(unit.files[0].declarations, at, at+1, "")
		}
		want := replacement.ReplaceAllString(mixture, " $2 ") + rest
		assert.Equal(t, words(want), words(unit.rewrite(host.changes).files[0].text), mixture)
	}
}

func TestAMistakeIsNotTakenForHostCode(t *testing.T) {
	for _, text := range []string{
		"no program at all", "void host() { f(); }", "a mistake; __global__ void k() {}",
		"__globl__ void a() { f(); } __global__ void k() {} void host();",
	} {
		unit := Read(clc.Input{Name: "k.cu", Text: text})
		host := newHostCode(unit, nil)
		rewriting := unit.rewrite(host.changes)
		assert.Equal(t, text, rewriting.files[0].text)
		assert.False(t, host.learn(rewriting, "k.cu(1): error: wrong\n  "+text+"\n  ^\n"), text)
	}
}

func TestAnErrorIsLaidAtItsDeclaration(t *testing.T) {
	const text = "void f() { g(); } /* é */ struct A {}; struct B {};\n#line 40 \"other.cu\"\n" +
		"struct C {};\nstruct D {};\n__global__ void k() {}"
	for log, want := range map[string]string{
		"k.cu(1): error: wrong\n  text\n  %s^\n":                                                   "B",
		"other.cu(41): error #20-D: wrong\n%.0s":                                                   "D",
		"lib.h(7): error: wrong\n   detected during instantiation of W at line 40 of other.cu%.0s": "C",
		"k.cu(1): warning #177-D: unused\n%.0s":                                                    "",
		"other.cu(41): error: static assertion failed\n%.0s":                                       "",
	} {
		unit := Read(clc.Input{Name: "k.cu", Text: text})
		host := newHostCode(unit, nil)
		rewriting := unit.rewrite(host.changes)
		before, _, _ := strings.Cut(rewriting.files[0].text, "struct B")
		host.learn(rewriting, fmt.Sprintf(log, strings.Repeat(" ", len([]rune(before)))))
		got := ""
		for d := range host.removed {
			got += d.name()
		}
		assert.Equal(t, want, got, log)
	}
}

func FuzzEveryLineStaysInPlace(f *testing.F) {
	for i, mixture := range mixtures {
		f.Add(sourceOf(mixture)+"\nvoid host(); __global__ void kernel();", uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, line uint8) {
		if strings.Contains(text, "include") {
			t.Skip("it would read the machine's files")
		}
		unit := Read(clc.Input{Name: "k.cu", Text: text})
		unit.DeviceVariable()
		host := newHostCode(unit, nil)
		host.learn(unit.rewrite(host.changes), fmt.Sprintf("k.cu(%d): error: wrong", line%4))
		got := unit.rewrite(host.changes).files[0].text
		assert.Equal(t, strings.Count(clc.Clean(text), "\n"), strings.Count(got, "\n"))
	})
}
