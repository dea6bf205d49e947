package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/internal/clc"
)

// takeOptions chooses the compiler's options, and brings those that bear on the preprocessor into the input, so that
// we read the same declarations and headers as the compiler does.
func (f *form) takeOptions(src Source) error {
	f.given = f.input
	for _, option := range slices.Concat(src.CUDAOptions, src.OpenCLOptions) {
		if option == "" || strings.ContainsAny(option, "\x00\r\n") {
			return fmt.Errorf("the option %.60q is not one line of text", option)
		}
	}
	var err error
	switch f.language {
	case cudaCPP:
		f.options, _, err = f.readOptions(src.CUDAOptions)
	case openCLC:
		f.options, _, err = f.readOptions(src.OpenCLOptions)
	case translated:
		var others []string
		if _, others, err = f.readOptions(src.OpenCLOptions); err == nil {
			err = f.translateOptions(others)
		}
		f.options = append(f.options, withoutPreprocessorOptions(src.CUDAOptions)...)
	}
	if f.preincluded != "" {
		// Not every driver has an option for this.
		f.given.Text = f.preincluded + "#line 1\n" + clc.Clean(f.given.Text)
		f.input.Text = f.given.Text
	}
	return err
}

// preprocessorOptions gives the short form of each spelling. Longer spellings come before their prefixes.
var preprocessorOptions = [][2]string{
	{"--define-macro", "-D"}, {"--undefine-macro", "-U"}, {"--include-path", "-I"}, {"--pre-include", "-include"},
	{"-include", "-include"}, {"-imacros", "-include"}, {"-isystem", "-I"}, {"-iquote", "-I"}, {"-idirafter", "-I"},
	{"-D", "-D"}, {"-U", "-U"}, {"-I", "-I"},
}

func preprocessorOption(option string) int {
	return slices.IndexFunc(preprocessorOptions, func(o [2]string) bool { return strings.HasPrefix(option, o[0]) })
}

// withoutPreprocessorOptions serves a translation, which has been preprocessed: they could only reach our own code.
func withoutPreprocessorOptions(options []string) (kept []string) {
	for i := 0; i < len(options); i++ {
		if at := preprocessorOption(options[i]); at < 0 {
			kept = append(kept, options[i])
		} else if options[i] == preprocessorOptions[at][0] {
			i++ // its value
		}
	}
	return kept
}

// readOptions gives the options as a backend takes them, and those of them that are not the preprocessor's.
func (f *form) readOptions(options []string) (all, others []string, err error) {
	f.input.Defines, f.input.Include = map[string]string{}, slices.Clone(f.input.Include)
	for i := 0; i < len(options) && err == nil; i++ {
		option := options[i]
		at := preprocessorOption(option)
		if at < 0 {
			f.input.FastMath = f.input.FastMath || option == "-cl-fast-relaxed-math"
			all, others = append(all, option), append(others, option)
			continue
		}
		short, value := preprocessorOptions[at][1], strings.TrimPrefix(option[len(preprocessorOptions[at][0]):], "=")
		if value == "" {
			if i++; i == len(options) {
				return nil, nil, fmt.Errorf("the option %s needs a value", option)
			}
			value = options[i]
		}
		if err = f.preprocess(short, value); short != "-include" {
			all = append(all, short+value)
		}
	}
	maps.Copy(f.input.Defines, f.given.Defines)
	return all, others, err
}

func (f *form) preprocess(option, value string) error {
	switch option {
	case "-D":
		macro, body, given := strings.Cut(value, "=")
		if !given {
			body = "1"
		}
		f.input.Defines[macro] = body
		name, _, _ := strings.Cut(macro, "(")
		return clc.CheckDefine(name, body)
	case "-U":
		delete(f.input.Defines, value)
	case "-I":
		return f.addDirectory(value)
	default:
		if strings.Contains(value, `"`) {
			return fmt.Errorf("the header %q has a quote in its name", value)
		}
		f.preincluded += `#include "` + value + "\"\n"
	}
	return nil
}

// permissions are OpenCL's options that only allow a compiler something, or ask for what NVRTC does anyway.
var permissions = strings.Fields(`-cl-mad-enable -cl-no-signed-zeros -cl-unsafe-math-optimizations -cl-finite-math-only
	-cl-fast-relaxed-math -cl-strict-aliasing -cl-fp32-correctly-rounded-divide-sqrt -cl-uniform-work-group-size
	-cl-no-subgroup-ifp -cl-kernel-arg-info -cl-opt-disable -cl-nv-verbose -cl-nv-opt-level -cl-std -w -Werror -g`)

// translateOptions finds NVRTC's options for OpenCL's.
func (f *form) translateOptions(options []string) error {
	// NVIDIA's OpenCL always divides floats, and takes their roots, to within OpenCL's few ulps. A translation rounds
	// them correctly, unless the program has chosen speed over accuracy.
	hasty := slices.Contains(options, "-cl-mad-enable") || slices.Contains(options, "-cl-unsafe-math-optimizations")
	if hasty && !slices.Contains(options, "-cl-fp32-correctly-rounded-divide-sqrt") {
		f.options = append(f.options, "--prec-div=false", "--prec-sqrt=false")
	}
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); {
		case name == "-cl-denorms-are-zero":
			f.options = append(f.options, "--ftz=true")
		case name == "-cl-single-precision-constant":
			f.input.SingleConstants = true
		case name == "-cl-nv-maxrregcount":
			f.options = append(f.options, "--maxrregcount="+value)
		case !slices.Contains(permissions, name):
			return fmt.Errorf("the option %.60q of Source.OpenCLOptions has no counterpart on CUDA; "+
				"give it only to OpenCL devices", option)
		}
	}
	return nil
}
