package compile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

// builder compiles one text for one device.
type builder struct {
	ctx    Compiler
	device backend.DeviceInfo
	input  clc.Input
	cache  diskCache
}

func (b builder) nvrtcOptions(options ...string) []string {
	if b.input.FastMath {
		return append([]string{"--use_fast_math"}, options...)
	}
	return options
}

func (b builder) translate(p *Program) error {
	translation, err := clc.Translate(b.input)
	if err != nil {
		return asBuildError(err)
	}
	p.declare(translation.Kernels)
	src := backend.Source{Name: b.input.Name, Text: translation.Text, Options: b.nvrtcOptions(translation.Options...)}
	// The translation has the headers' text in it.
	return b.cached(p, src, func() ([]byte, bool) { return nil, true })
}

func (b builder) cuda(p *Program) error {
	// The compiler reports any fault itself, and the driver tells the parameters' sizes.
	kernels, _ := clc.NativeKernels(b.input, b.device.Architecture)
	p.declare(kernels)
	return b.cached(p, b.source(b.nvrtcOptions()), b.headers)
}

// source is the text as the driver's own compiler takes it.
func (b builder) source(options []string) backend.Source {
	for _, dir := range b.input.Include {
		options = append(options, "-I"+dir)
	}
	return backend.Source{Name: b.input.Name, Text: b.input.Standalone(), Options: options}
}

func (b builder) openCL(p *Program) error {
	kernels, err := clc.Kernels(b.input)
	if fault, ok := errors.AsType[*clc.Error](err); ok && fault.PastLimit {
		return asBuildError(err)
	}
	p.declare(kernels)
	if err != nil {
		// The driver must tell the parameters, and it need not for a program loaded from a binary.
		p.declared, b.cache.dir = nil, ""
	}
	src := b.source(nil)
	if headers, complete := b.headers(); headers != nil || !complete {
		// Some drivers keep a cache of their own that looks at the text but not at its headers.
		if !complete {
			headers = []byte(rand.Text())
		}
		src.Text = fmt.Sprintf("#define GPUYARD_HEADERS_%x\n%s", headers, src.Text)
	}
	if b.input.FastMath {
		src.Options = append(src.Options, "-cl-fast-relaxed-math")
	}
	return b.cached(p, src, b.headers)
}

func (b builder) headers() ([]byte, bool) { return clc.HeaderDigest(b.input) }

// cached loads the program from the disk cache, or else builds it and keeps it there.
func (b builder) cached(p *Program, src backend.Source, headers func() (digest []byte, complete bool)) (err error) {
	var key string
	var before []byte
	if b.cache.dir != "" {
		var complete bool
		if before, complete = headers(); complete {
			key, p.CacheError = b.diskKey(src, before)
		}
	}
	if binary := b.cache.read(key); binary != nil {
		if p.loaded, err = b.ctx.Load(binary); err == nil {
			return nil
		}
	}
	if p.loaded, err = b.ctx.Build(src); err != nil || key == "" {
		return err
	}
	if after, _ := headers(); !bytes.Equal(before, after) {
		return nil // a header changed meanwhile, so the binary may not be what the key names
	}
	binary, err := p.loaded.Binary()
	if err == nil && len(binary) > 0 {
		err = b.cache.write(key, binary)
	}
	if err != nil {
		p.CacheError = fmt.Errorf("compile: kernel cache: %w", err)
	}
	return nil
}

// diskKey is empty if the cache cannot be used.
func (b builder) diskKey(src backend.Source, headers []byte) (string, error) {
	compiler, err := b.ctx.Compiler()
	if err == nil {
		err = b.cache.prepare()
	}
	if err != nil {
		return "", fmt.Errorf("compile: kernel cache: %w", err)
	}
	return digest(identity(b.device), compiler, src.Name, src.Text, digest(src.Options...), string(headers)), nil
}
