package compile

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

type language uint8

const (
	goKernels language = iota
	compiled           // PTX or a cubin
	cudaCPP
	translated // OpenCL C on CUDA
	openCLC
)

// form is the one form of a source that a device takes, checked.
type form struct {
	language language
	binary   []byte
	name     string // the source's own; input has it in a form that compilers take
	// given is what a compiler is handed beside the options, and input is what it will make of the two together.
	given, input clc.Input
	options      []string
	preincluded  string // lines of #include for the headers that the options name
	instances    []string
}

// maxNameBytes bounds a source's name, which every line of a translation repeats.
const maxNameBytes = 1024

func pick(device backend.DeviceInfo, src Source) (form, error) {
	f := form{input: clc.Input{Defines: src.Defines, FastMath: src.FastMath, LocalMemory: device.LocalMemory}}
	f.name = src.Name
	onCUDA := device.Language == backend.LanguageCUDA
	cubin := src.Cubins[device.Architecture]
	if len(cubin) == 0 {
		cubin = src.Cubins[device.Architecture+"a"]
	}
	ptx, err := choosePTX(device.Architecture, src)
	if err != nil {
		return form{}, err
	}
	switch {
	case device.Language == backend.LanguageGo && len(src.Go) > 0:
		f.language = goKernels
	case device.Language == backend.LanguageOpenCL && src.OpenCL != "":
		f.language, f.input.Text, f.input.NoDoubles = openCLC, src.OpenCL, !device.Doubles
	case onCUDA && len(cubin) > 0:
		f.language, f.binary = compiled, cubin
	case onCUDA && ptx != "":
		f.language, f.binary = compiled, []byte(clc.Clean(ptx))
	case onCUDA && src.CUDA != "":
		f.language, f.input.Text, f.name = cudaCPP, src.CUDA, cmp.Or(src.Name, "kernel.cu")
		f.instances = src.Instances
	case onCUDA && src.OpenCL != "":
		f.language, f.input.Text = translated, src.OpenCL
	default:
		return form{}, missingForm(device, src)
	}
	f.name = cmp.Or(f.name, "kernel.cl")
	f.input.Name = clc.PlainName(f.name)
	if err = f.check(src.Include); err == nil {
		err = f.takeOptions(src)
	}
	return f, err
}

var architectureName = regexp.MustCompile(`^(?:sm|compute)_(\d{2,3})([af]?)$`)

// choosePTX takes the newest that the architecture can run. PTX for "sm_90a" runs only there, and PTX for "sm_100f"
// only within that major version.
func choosePTX(architecture string, src Source) (string, error) {
	have, _ := strconv.Atoi(strings.TrimPrefix(architecture, "sm_")) // 0 on other backends, which run none
	ptx, best := src.PTX, 0
	for _, name := range slices.Sorted(maps.Keys(src.PTXs)) {
		parts := architectureName.FindStringSubmatch(name)
		if parts == nil {
			return "", fmt.Errorf(`the key %.60q of Source.PTXs is not an architecture such as "sm_80"`, name)
		}
		need, _ := strconv.Atoi(parts[1])
		runs := map[string]bool{"": need <= have, "a": need == have, "f": need <= have && need/10 == have/10}[parts[2]]
		if runs && need >= best && src.PTXs[name] != "" {
			ptx, best = src.PTXs[name], need
		}
	}
	return ptx, nil
}

func missingForm(device backend.DeviceInfo, src Source) error {
	supply := "Source.Go"
	switch device.Language {
	case backend.LanguageOpenCL:
		supply = "Source.OpenCL"
	case backend.LanguageCUDA:
		supply = fmt.Sprintf("Source.OpenCL, Source.CUDA, Source.PTX or Source.Cubins[%q]", device.Architecture)
		if len(src.Cubins) > 0 {
			supply += fmt.Sprintf(" (its cubins are for %q)", slices.Sorted(maps.Keys(src.Cubins)))
		}
		if len(src.PTXs) > 0 {
			supply += fmt.Sprintf(" (its PTX is for %q)", slices.Sorted(maps.Keys(src.PTXs)))
		}
	}
	return fmt.Errorf("the source has no form that runs on the %s backend: supply %s", device.Backend, supply)
}

// check refuses the same defines and directories on every backend, and takes the directories as absolute paths.
func (f *form) check(include []string) error {
	if name := f.name; len(name) > maxNameBytes || strings.ContainsAny(name, "\x00\n\r") {
		return fmt.Errorf("the source's name %.60q is not one line of at most %d bytes", name, maxNameBytes)
	}
	for _, name := range slices.Sorted(maps.Keys(f.input.Defines)) {
		if err := clc.CheckDefine(name, f.input.Defines[name]); err != nil {
			return err
		}
	}
	for _, instance := range f.instances {
		if !isInstance(instance) {
			return fmt.Errorf(`the instance %.60q is not the name of a kernel, such as "k<float>"`, instance)
		}
	}
	for _, dir := range include {
		if err := f.addDirectory(dir); err != nil {
			return err
		}
	}
	return clc.CheckText(f.input.Name, f.input.Text)
}

func (f *form) addDirectory(dir string) error {
	if dir == "" || strings.Contains(dir, "\x00") {
		return fmt.Errorf("the include directory %q is not a path", dir)
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return fmt.Errorf("the include directory %q: %w", dir, err)
	}
	f.input.Include = append(f.input.Include, absolute)
	return nil
}

// asBuildError gives a fault that we find in a source the type of one that a compiler finds, and has either call the
// source by its own name.
func (f *form) asBuildError(err error) error {
	if fault, ok := errors.AsType[*clc.Error](err); ok {
		err = &backend.BuildError{Log: fault.Error()}
	}
	if fault, ok := errors.AsType[*backend.BuildError](err); ok {
		err = &backend.BuildError{Log: strings.ReplaceAll(fault.Log, f.input.Name, f.name)}
	}
	return err
}

func (f *form) explain(err error) error { return fmt.Errorf("compile: %w", f.asBuildError(err)) }

// whole is the input under the name by which headers beside it are found.
func (f *form) whole() clc.Input {
	in := f.input
	in.Name = f.name
	return in
}

// Key names what Build would make of src on the device: it covers the form that the device takes, the options and
// the contents of the headers. It calls no driver. Where equality cannot be told, for Go functions and for headers
// that cannot all be read, no two calls give the same key.
func Key(device backend.DeviceInfo, src Source) (string, error) {
	f, err := pick(device, src)
	if err != nil {
		return "", f.explain(err)
	}
	headers := clc.ScanHeaders(f.whole())
	if f.language == goKernels || headers.Incomplete {
		return rand.Text(), nil
	}
	return digest(identity(device), fmt.Sprint(f.language, f.input.FastMath, f.input.NoDoubles), f.input.Standalone(),
		string(f.binary), headers.Digest, digest(f.input.Include...), digest(f.options...), digest(f.instances...)), nil
}

// identity is what two devices have in common if they can share a binary.
func identity(device backend.DeviceInfo) string {
	return digest(device.Backend, device.Platform, device.Name, device.Architecture, device.Driver)
}

func digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
