package compile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
)

// builder compiles one form of a source for one device.
type builder struct {
	form
	ctx     Compiler
	device  backend.DeviceInfo
	cache   diskCache
	headers clc.Headers
}

// module is one binary, loaded.
type module struct {
	loaded backend.Program
	notes
	cacheError error
	kernels    []cudasrc.Symbol // read from the binary when first needed
}

// notes are what building a binary showed that loading it would not. The cache keeps them with it.
type notes struct {
	DriversMacros map[string]int64           // the answers to the questions of OpenCL C
	Instances     map[string]string          // their symbols
	Answers       map[string][]cudasrc.Param // by symbol
}

func (b *builder) nvrtcOptions(first ...string) []string {
	if b.input.FastMath {
		first = append(first, "--use_fast_math")
	}
	return append(first, b.options...)
}

// source is the text as the driver's own compiler takes it.
func (b *builder) source(options []string) backend.Source {
	src := backend.Source{Name: b.input.Name, Text: b.given.Standalone()}
	for _, dir := range b.given.Include {
		src.Options = append(src.Options, "-I"+dir)
	}
	src.Options = append(src.Options, options...)
	return src
}

func (b *builder) translate() (*module, []clc.Kernel, error) {
	translation, err := clc.Translate(b.input)
	if err != nil {
		return nil, nil, err
	}
	src := backend.Source{Name: b.input.Name, Text: translation.Text, Options: b.nvrtcOptions(translation.Options...)}
	m, err := b.cached(src, func(m *module) (err error) {
		m.loaded, err = b.ctx.Build(src)
		return err
	})
	return m, translation.Kernels, err
}

// headersChanged reports whether a header is no longer what it was when the build began. A translation has its
// headers' text in it.
func (b *builder) headersChanged() bool {
	return b.language != translated && b.headers.Digest != "" && clc.ScanHeaders(b.whole()) != b.headers
}

// cached loads a module from the disk cache, or else has it built and keeps it there. An entry is the notes, on one
// line, and the binary.
func (b *builder) cached(src backend.Source, build func(*module) error) (*module, error) {
	key, err := b.diskKey(src)
	if line, binary, found := bytes.Cut(b.cache.read(key), []byte("\n")); found {
		if m := new(module); json.Unmarshal(line, &m.notes) == nil {
			if m.loaded, err = b.ctx.Load(binary); err == nil {
				return m, nil
			}
		}
		err = nil // the entry is replaced
	}
	m := new(module)
	if err := build(m); err != nil {
		return nil, err
	}
	if key != "" && !b.headersChanged() {
		err = b.keep(key, m)
	}
	if err != nil {
		m.cacheError = fmt.Errorf("compile: kernel cache: %w", err)
	}
	return m, nil
}

func (b *builder) keep(key string, m *module) error {
	binary, err := m.loaded.Binary()
	if err != nil || len(binary) == 0 {
		return err
	}
	line, err := json.Marshal(m.notes)
	if err != nil {
		return err
	}
	return b.cache.write(key, slices.Concat(line, []byte("\n"), binary))
}

// entryFormat changes with what an entry holds, or with how a source becomes one in ways that its key does not show.
const entryFormat = "3"

// compilerVariables start the names of the variables by which OpenCL drivers take options behind a program's back.
var compilerVariables = strings.Fields(`POCL_EXTRA_BUILD_FLAGS POCL_LLVM_ POCL_KERNELLIB_NAME POCL_WORK_GROUP_METHOD
	AMD_OCL_BUILD_OPTIONS AMD_OCL_LINK_OPTIONS IGC_ OverrideDefaultFP64Settings CL_CONFIG_ RUSTICL_FEATURES`)

// diskKey is empty if the cache cannot be used.
func (b *builder) diskKey(src backend.Source) (string, error) {
	if b.cache.dir == "" {
		return "", nil
	}
	if b.headers.Incomplete {
		return "", fmt.Errorf("not all the headers that %s may include can be read", b.name)
	}
	compiler, err := b.ctx.Compiler()
	if err == nil {
		err = b.cache.prepare()
	}
	if err != nil {
		return "", err
	}
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		starts := func(name string) bool { return strings.HasPrefix(variable, name) }
		return !slices.ContainsFunc(compilerVariables, starts)
	})
	slices.Sort(variables)
	return digest(entryFormat, identity(b.device), compiler, digest(variables...), src.Name, src.Text,
		digest(src.Options...), digest(src.Instances...), fmt.Sprintf("%q", src.Headers), b.headers.Digest), nil
}
