package cudasrc

import (
	"errors"
	"regexp"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

const (
	// prelude has what nvcc includes and defines ahead of every source.
	prelude = "#include <gpuyard-nvcc>\n"
	// nvrtcIntegers has the prelude leave int64_t and its kin as long long, which they are in the toolkit's headers.
	nvrtcIntegers = "#define gpuyard_nvrtc_integers\n"
	// noNumericLimits spares each pass the reading of libcu++, which takes ten times as long as a small source.
	noNumericLimits = "#define gpuyard_no_numeric_limits\n"
	// hostAsDevice goes with the option below. NVRTC then refuses no declaration merely for being the host's.
	hostAsDevice  = "#undef __host__\n#define __host__\n"
	defaultDevice = "-default-device"
)

var (
	wideInteger   = regexp.MustCompile(`int(?:_least|_fast)?(?:64|ptr|max)_t|INT(?:64|PTR|MAX)_`)
	numericLimits = regexp.MustCompile(`numeric_limits`)
)

func (u *Unit) matches(pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(u.files, func(f *file) bool { return pattern.MatchString(f.text) })
}

// Compile calls nvrtc with one form of the source after another, until it returns anything but a *backend.BuildError.
// So if Compile succeeds, the last call did. Given is the unit's text with the defines that are not among the options,
// and src is the source as it is, with Headers as its headers.
//
// The first forms mean what the source does to nvcc. The last ones are for sources that were written for NVRTC.
func (u *Unit) Compile(given clc.Input, src backend.Source, nvrtc func(backend.Source) error) error {
	b := build{Unit: u, given: given, src: src, nvrtc: nvrtc}
	first := prelude
	if !u.matches(numericLimits) {
		first = noNumericLimits + prelude
	}
	err := b.asNvcc(first)
	if refusal(err) != nil && u.matches(wideInteger) {
		err = b.asNvcc(nvrtcIntegers + first)
	}
	if refusal(err) != nil {
		if last := nvrtc(src); refusal(last) == nil {
			return last
		}
	}
	return err
}

func refusal(err error) *backend.BuildError {
	fault, _ := errors.AsType[*backend.BuildError](err)
	return fault
}

type build struct {
	*Unit
	given clc.Input
	src   backend.Source
	nvrtc func(backend.Source) error
}

// asNvcc compiles the whole source, and failing that leaves out host code for as long as the errors point at some.
func (b build) asNvcc(prelude string) error {
	err := b.try(prelude, b.rewrite(func([]*declaration) []change { return nil }))
	if refusal(err) == nil || slices.ContainsFunc(b.src.Options, makesAllDeviceCode) {
		return err
	}
	host := newHostCode(b.Unit, b.src.Instances)
	if problem := host.unknownCondition(); problem != "" {
		return &backend.BuildError{Log: b.given.Name + ": error: " + problem}
	}
	for {
		rewriting := b.rewrite(host.changes)
		err = b.try(hostAsDevice+prelude, rewriting, defaultDevice)
		fault := refusal(err)
		if fault == nil {
			return err
		}
		if !host.learn(rewriting, fault.Log) {
			return &backend.BuildError{Log: host.explain(fault.Log)}
		}
	}
}

func (b build) try(prelude string, r *rewriting, options ...string) error {
	src, text := b.src, b.given
	text.Text = r.files[0].text
	src.Text, src.Headers, src.Options = prelude+text.Standalone(), r.headers, slices.Concat(src.Options, options)
	return b.nvrtc(src)
}

func makesAllDeviceCode(option string) bool {
	return option == defaultDevice || option == "--device-as-default-execution-space"
}
