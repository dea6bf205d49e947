package compile

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

// contextDouble stands in for a driver. Its binaries are the text that it was given.
type contextDouble struct {
	backend.Context
	compiler    string
	builds      int
	refuseLoads bool
	duringBuild func()
	params      []backend.ParamInfo
}

type programDouble struct {
	backend.Program // nil: the rest is not called
	binary          []byte
	params          []backend.ParamInfo
}

func (c *contextDouble) Compiler() (string, error) { return c.compiler, nil }

func (c *contextDouble) Build(src backend.Source) (backend.Program, error) {
	if c.builds++; c.duringBuild != nil {
		c.duringBuild()
	}
	return programDouble{binary: []byte(src.Text), params: c.params}, nil
}

func (c *contextDouble) Load(binary []byte) (backend.Program, error) {
	if c.refuseLoads {
		return nil, backend.ErrRefused
	}
	return programDouble{binary: binary, params: c.params}, nil
}

func (p programDouble) Binary() ([]byte, error)  { return p.binary, nil }
func (p programDouble) Close() error             { return nil }
func (p programDouble) Info() backend.KernelInfo { return backend.KernelInfo{Params: p.params} }

func (p programDouble) TranslatedKernel(symbol string, _ backend.Translated) (backend.Kernel, error) {
	return p.Kernel(symbol)
}

func (p programDouble) Kernel(name string) (backend.Kernel, error) {
	if !bytes.Contains(p.binary, []byte(name)) {
		return nil, backend.ErrNotFound
	}
	return p, nil
}

var (
	cudaDevice   = backend.DeviceInfo{Language: backend.LanguageCUDA, Architecture: "sm_90", Driver: "13.0"}
	openCLDevice = backend.DeviceInfo{Language: backend.LanguageOpenCL, Driver: "3.1"}
	hostDevice   = backend.DeviceInfo{Language: backend.LanguageGo}
)

func TestCUDATakesTheMostFinishedForm(t *testing.T) {
	src := Source{
		OpenCL: "kernel void portable() {}", CUDA: "native", PTX: ".entry ptx",
		Cubins: map[string][]byte{"sm_80": []byte("older"), "sm_90": []byte("cubin")},
	}
	taken := func() string {
		program, err := Build(&contextDouble{}, cudaDevice, src, "")
		require.NoError(t, err)
		return string(program.loaded.(programDouble).binary)
	}
	assert.Equal(t, "cubin", taken())
	delete(src.Cubins, "sm_90")
	assert.Equal(t, ".entry ptx", taken())
	src.PTX = ""
	assert.Contains(t, taken(), "native")
	src.CUDA = ""
	assert.Contains(t, taken(), "__global__ void portable")
}

func TestAMissingFormSaysWhichToSupply(t *testing.T) {
	src := Source{Cubins: map[string][]byte{"sm_80": {1}}}
	for want, device := range map[string]backend.DeviceInfo{
		`Source.Cubins["sm_90"] (its cubins are for ["sm_80"])`: cudaDevice,
		"supply Source.OpenCL": openCLDevice,
		"supply Source.Go":     hostDevice,
	} {
		_, err := Build(&contextDouble{}, device, src, "")
		assert.ErrorContains(t, err, want)
		_, err = Key(device, src)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadOptionsAndOversizedSourcesNeverReachADriver(t *testing.T) {
	bomb := "#define A(x) x x x x x x x x\nA(A(A(A(A(A(A(A(A(A(;))))))))))"
	for want, src := range map[string]Source{
		"not a C identifier":  {Defines: map[string]string{"A -w": "1"}},
		"line break":          {Defines: map[string]string{"A": "1\n#include <x>"}},
		"run on":              {Defines: map[string]string{"A": `1 \`}},
		"opens a comment":     {Defines: map[string]string{"A": "/*"}},
		"stray":               {Defines: map[string]string{"A": `"open`}},
		"is not a path":       {Include: []string{""}},
		"not one line":        {Name: "a\nb"},
		"not an architecture": {PTXs: map[string]string{"80": "x"}},
		"needs a value":       {OpenCLOptions: []string{"-I"}},
		"line of text":        {CUDAOptions: []string{"-w\n"}},
		"NUL":                 {OpenCL: "k\x00e\x00"},
		"the line has":        {OpenCL: strings.Repeat(" ", clc.MaxLineBytes+1)},
		"the text has":        {OpenCL: strings.Repeat("\n", clc.MaxSourceBytes)},
		"tokens":              {OpenCL: bomb},
	} {
		src.OpenCL += "\n"
		ctx := &contextDouble{}
		_, err := Build(ctx, openCLDevice, src, "")
		assert.ErrorContains(t, err, want)
		assert.Zero(t, ctx.builds, want)
	}
}

func TestTheKeyCoversAllThatDecidesTheProgram(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(second, "a.h"), "#ifdef __SOME_DRIVER__\n#include NEXT\n#endif")
	writeFile(t, filepath.Join(second, "b.h"), "1")
	device := openCLDevice
	src := Source{OpenCL: "#include <a.h>", Include: []string{first, second}}
	src.Defines = map[string]string{"NEXT": `"b.h"`}
	seen := map[string]bool{}
	for i, change := range []func(){
		func() {},
		func() { src.OpenCL += "\n" },
		func() { src.Name = "other" },
		func() { src.FastMath = true },
		func() { src.Defines["N"] = "1" },
		func() { writeFile(t, filepath.Join(second, "b.h"), "2") },
		func() { writeFile(t, filepath.Join(first, "a.h"), "") },
		func() { src.Include = []string{second, first} },
		func() { src.OpenCLOptions = []string{"-w"} },
		func() { device = cudaDevice },
		func() { src.CUDAOptions = []string{"-w"} },
		func() { src.CUDA = "one" },
		func() { src.Instances = []string{"k<1>"} },
		func() { src.PTX = "one" },
		func() { src.Cubins = map[string][]byte{"sm_90": {1}} },
	} {
		change()
		key, err := Key(device, src)
		require.NoError(t, err)
		again, _ := Key(device, src)
		assert.Equal(t, key, again, "change %d", i)
		assert.False(t, seen[key], "change %d", i)
		seen[key] = true
	}
}

func TestGoFunctionsNeverShareAKey(t *testing.T) {
	src := Source{Go: map[string]backend.GoKernel{"k": nil}}
	key, err := Key(hostDevice, src)
	require.NoError(t, err)
	again, _ := Key(hostDevice, src)
	assert.NotEqual(t, key, again)
}

func TestADeviceTakesTheNewestPTXThatItCanRun(t *testing.T) {
	src := Source{PTX: "any", PTXs: map[string]string{}}
	for _, name := range []string{"sm_75", "compute_80", "sm_90", "sm_90a", "sm_100f", "sm_120"} {
		src.PTXs[name] = name
	}
	for architecture, want := range map[string]string{
		"sm_70": "any", "sm_75": "sm_75", "sm_89": "compute_80", "sm_90": "sm_90a", "sm_103": "sm_100f",
		"sm_110": "sm_90", "sm_121": "sm_120",
	} {
		f, err := pick(backend.DeviceInfo{Language: backend.LanguageCUDA, Architecture: architecture}, src)
		require.NoError(t, err)
		assert.Equal(t, want, string(f.binary), architecture)
	}
	_, err := Key(cudaDevice, Source{PTXs: map[string]string{"sm_100": "new"}})
	assert.ErrorContains(t, err, `its PTX is for ["sm_100"]`)
}

func TestTheDriverOverrulesAMisreadSignature(t *testing.T) {
	src := Source{CUDA: `extern "C" __global__ void step(float *x, int n) {}`}
	ctx := &contextDouble{params: []backend.ParamInfo{{Size: 8}, {Size: 2}}}
	program, err := Build(ctx, cudaDevice, src, "")
	require.NoError(t, err)
	_, signature, err := program.Kernel("step")
	require.NoError(t, err)
	assert.Equal(t, []string{" : 8-byte unknown", " : 2-byte value"}, describeParams(signature.Params))
}

func TestUnknownKernelsListTheKnownOnes(t *testing.T) {
	src := Source{PTX: ".visible .entry one(\n.entry two", Go: map[string]backend.GoKernel{"two": nil, "one": nil}}
	for _, device := range []backend.DeviceInfo{hostDevice, cudaDevice} {
		program, err := Build(&contextDouble{}, device, src, "")
		require.NoError(t, err)
		_, _, err = program.Kernel("three")
		require.ErrorIs(t, err, backend.ErrNotFound)
		assert.ErrorContains(t, err, "its kernels are one, two")
	}
}
