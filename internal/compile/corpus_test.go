package compile

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

//go:embed testdata/corpus.cl
var corpusText string

const (
	corpusWords = 1024 // in each of a kernel's two buffers
	localBytes  = 1024 // in each of its two local arguments
)

// trial is one launch of a kernel of the corpus.
type trial struct {
	kernel        string
	groups, group [3]int
	snippets      []snippet // what each run of the output comes from
}

// dims is the number of dimensions that the trial is launched with.
func (tr trial) dims() int {
	if tr.group[2] > 1 {
		return 3
	}
	return 1 + min(tr.group[1]-1, 1)
}

// corpus is one program, since compilers take long to start, with the trials that cover the subset.
func corpus() (Source, []trial) {
	text, one := corpusText, [3]int{1, 1, 1}
	trials := []trial{coordinatesTrial(), sharingTrial(), contendingTrial(), copyingTrial(), largeTrial()}
	for i, snippets := range [][]snippet{
		languageSnippets(), vectorSnippets(), integerSnippets(), floatSnippets(), mathsSnippets(), layoutSnippets(),
		dialectSnippets(),
	} {
		name := []string{"language", "vectors", "integers", "floats", "maths", "layouts", "dialect"}[i]
		text += "KERNEL(" + name + ") { INPUTS\n"
		for _, s := range snippets {
			text += "{ " + s.code + " }\n"
		}
		text += "}\n"
		trials = append(trials, trial{name, one, one, snippets})
	}
	return Source{Name: "corpus.cl", OpenCL: text, Defines: map[string]string{"FROM_HOST": "42"}}, trials
}

func coordinatesTrial() trial {
	t := trial{kernel: "coordinates", groups: [3]int{2, 3, 2}, group: [3]int{4, 2, 3}}
	for at := range 8 * 6 * 6 {
		id, digits := [3]int{at % 8, at / 8 % 6, at / 48}, int64(0)
		for d, size := range t.group {
			for _, digit := range []int{id[d], id[d] % size, id[d] / size, size, t.groups[d]} {
				digits = digits*10 + int64(digit)
			}
		}
		t.snippets = append(t.snippets, expect(fmt.Sprint("item ", id), digits*100+int64(id[0])*10+8))
	}
	return t
}

func sharingTrial() trial {
	t := trial{kernel: "sharing", groups: [3]int{3, 1, 1}, group: [3]int{32, 1, 1}}
	for id := range 96 {
		item, base := id%32, id/32*32
		t.snippets = append(t.snippets, expect(fmt.Sprint("item ", id),
			base+31-item+1000*id, 3*(base+(item+1)%32), 32*base+31*16, base+(id^1)))
	}
	return t
}

func contendingTrial() trial {
	const items, sum = 64, 64 * 63 / 2
	squares := 0
	for id := range items {
		squares ^= id * id
	}
	word := func(value int32) int64 { return int64(uint32(value)) }
	return trial{"contending", [3]int{4, 1, 1}, [3]int{16, 1, 1}, []snippet{
		expect("32-bit atomics", sum, word(-sum), word(-items), word(1-items), word(-1), word(-1), squares),
		expect("64-bit atomics", int64(sum)<<33, -sum, int64(1-items)<<33, -1, items, -items),
		expect("a float by compare and exchange", int64(math.Float32bits(items/2))),
		expect("a local counter", items),
		expect("gpuyard_atomic_add",
			int64(math.Float32bits(items/2)), sum/4., int64(math.Float32bits(sum)), 4*(16*15/2.)),
	}}
}

func copyingTrial() trial {
	t := trial{kernel: "copying", groups: [3]int{2, 1, 1}, group: [3]int{4, 2, 1}}
	for base := 0; base < 200; base += 100 {
		want := make([]any, 64)
		for i := range want {
			want[i] = 0
		}
		for i := range 21 {
			want[2*i] = (base + i) + (base+3*i)*1000
		}
		want[63] = 2
		t.snippets = append(t.snippets, expect(fmt.Sprint("the group at ", base), want...))
	}
	return t
}

func largeTrial() trial {
	t := trial{kernel: "large", groups: [3]int{2, 1, 1}, group: [3]int{16, 1, 1}}
	for id := range 32 {
		t.snippets = append(t.snippets, expect(fmt.Sprint("item ", id), 11263-(id^1)%16, id^1, 1))
	}
	return t
}

// settingsBytes is the corpus's Settings as OpenCL lays it out.
func settingsBytes(t *testing.T) []byte {
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		Tag    int8
		_      [15]byte
		Origin [4]float32
		Scale  float64
		Pair   [3]int16
		_      [2]byte
	}{Tag: -3, Origin: [4]float32{1, 2, 3, 4}, Scale: 2.5, Pair: [3]int16{10, 20, 30}})
	require.NoError(t, err)
	return data
}

func (tr trial) check(t *testing.T, output []byte) {
	for _, s := range tr.snippets {
		for i, want := range s.want {
			word := binary.LittleEndian.Uint64(output)
			output = output[8:]
			if got, ok := matches(want, word); !ok {
				t.Errorf("%s: value %d is %v, not %v, in\n\t%s", tr.kernel, i, got, want, s.code)
			}
		}
	}
	assert.Empty(t, strings.Trim(string(output), "\x00"), "%s wrote more values than are expected", tr.kernel)
}

func matches(want any, word uint64) (got any, ok bool) {
	near := func(want, tolerance float64) (any, bool) {
		got := math.Float64frombits(word)
		return got, got == want || math.IsNaN(got) && math.IsNaN(want) ||
			!math.IsInf(want, 0) && math.Abs(got-want) <= tolerance*math.Abs(want)
	}
	switch want := want.(type) {
	case float64:
		return near(want, 1e-14)
	case float32:
		return near(float64(want), 4e-6)
	case rough:
		return near(float64(want), 2e-3)
	default:
		return int64(word), fmt.Sprint(int64(word)) == fmt.Sprint(want)
	}
}

func TestTheCorpusIsRightOnEveryDevice(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	src, trials := corpus()
	input := make([]byte, 0, 4*corpusWords)
	for i := range uint32(corpusWords) {
		input = binary.LittleEndian.AppendUint32(input, i)
	}
	onDevices(t, func(t *testing.T, d device) {
		program := d.build(t, src, "")
		for _, tr := range trials {
			kernel, signature, err := program.Kernel(tr.kernel)
			require.NoError(t, err)
			require.Len(t, signature.Params, 5)
			assert.Equal(t, 48, signature.Params[4].Size)
			if tr.kernel == "sharing" {
				assert.Equal(t, tr.group, signature.RequiredGroup)
			}
			out := d.buffer(t, make([]byte, 8*corpusWords))
			local := backend.Arg{Kind: backend.ArgLocal, Size: localBytes}
			tr.check(t, d.run(t, &backend.Launch{
				Kernel: kernel, Dims: tr.dims(), Groups: tr.groups, Group: tr.group, Values: settingsBytes(t),
				Args: []backend.Arg{out, d.buffer(t, input), local, local, {Kind: backend.ArgValue, Size: 48}},
			}))
		}
	})
}
