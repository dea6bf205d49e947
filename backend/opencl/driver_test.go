//go:build cgo && linux

package opencl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/dl"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
)

func TestEveryDeviceKeepsTheContract(t *testing.T) {
	d := load(t)
	for ordinal, info := range d.Devices() {
		if cltest.IsChosen(info.Platform, info.Name) {
			t.Run(fmt.Sprint(ordinal, " ", info.Name), func(t *testing.T) { backendtest.Run(t, d, ordinal) })
		}
	}
}

func gpu(t *testing.T) backend.DeviceInfo {
	info := load(t).Devices()[chosen(t)]
	if !info.GPU {
		missing(t, gpuRequired(), "the OpenCL device is no GPU: ", info.Name)
	}
	return info
}

func TestAnNVIDIAGPUHasAnIdentity(t *testing.T) {
	info := gpu(t)
	if !strings.Contains(info.Platform, "NVIDIA") {
		t.Skip("other drivers need not tell one")
	}
	assert.NotEmpty(t, info.UUID)
	assert.NotEmpty(t, info.PCI)
}

func TestGPUsComeFirstAndUselessPlatformsArePassedOver(t *testing.T) {
	interpose(t).replace("node", "clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo")
	d, err := discover()
	require.NoError(t, err)
	var got []string
	for _, info := range d.Devices() {
		got = append(got, fmt.Sprint(info.Ordinal, "|", info.Platform, "|", info.GPU, "|", info.UUID, "|", info.PCI))
	}
	assert.Equal(t, []string{
		"0|with GPUs|true|a0010203-0405-0607-0809-0a0b0c0d0e0f|0000:3b:00.1",
		"1|with GPUs|true||0001:c1:02.5",
		"2|with a CPU|false||",
	}, got)
	first := d.Devices()[0]
	assert.Equal(t, "double", first.Name)
	assert.EqualValues(t, 512, first.Alignment, "the driver counts bits")
	assert.Equal(t, [3]int{1024, 512, 64}, first.MaxGroup)
	assert.Equal(t, "3.0", d.Version())
	assert.True(t, d.(*driver).devices[0].priorities)
	assert.False(t, d.(*driver).devices[1].priorities)
}

func TestWithOnlyUselessPlatformsTheErrorNamesEach(t *testing.T) {
	double := interpose(t)
	double.replace("node", "clGetPlatformInfo", "clGetDeviceIDs")
	double.replace("useless", "clGetPlatformIDs")
	_, err := discover()
	assert.ErrorIs(t, err, backend.ErrUnavailable)
	assert.ErrorContains(t, err, `"empty" has no device`)
	assert.ErrorContains(t, err, `"broken": opencl: clGetDeviceIDs: CL_OUT_OF_HOST_MEMORY`)
}

func TestListingMakesNoContext(t *testing.T) {
	double := interpose(t)
	_, err := discover()
	require.NoError(t, err)
	assert.Positive(t, double.calls("clGetDeviceInfo"))
	assert.Zero(t, double.calls("clCreateContext"))
}

func TestNoPlatformIsUnavailableWithAHint(t *testing.T) {
	if !inOwnProcess(t, "OCL_ICD_VENDORS="+t.TempDir()) {
		return
	}
	require.NoError(t, os.Unsetenv("OCL_ICD_FILENAMES"))
	_, err := Load()
	require.ErrorIs(t, err, backend.ErrUnavailable)
	var failed *backend.Error
	require.ErrorAs(t, err, &failed)
	assert.Regexp(t, "check OCL_ICD_VENDORS|install an ICD loader", failed.Hint)
}

func TestAnUnregisteredDriverIsNamed(t *testing.T) {
	folder, vendors := t.TempDir(), t.TempDir()
	library := filepath.Join(folder, "libnvidia-opencl.so.1")
	require.NoError(t, os.WriteFile(library, nil, 0o600))
	t.Setenv("OCL_ICD_VENDORS", vendors)
	t.Setenv("OCL_ICD_FILENAMES", "")
	assert.Contains(t, hintFor([]string{folder}, registrations()), library+" is installed but not registered")

	require.NoError(t, os.WriteFile(filepath.Join(vendors, "nvidia.icd"), []byte("libnvidia-opencl.so.1\n"), 0o600))
	assert.NotContains(t, hintFor([]string{folder}, registrations()), "not registered")
}

func TestAnUnwritablePoCLCacheIsNamed(t *testing.T) {
	if isChild() {
		d, err := Load()
		if err == nil { // there is another platform
			err = errors.New(fmt.Sprint(d.(*driver).PassedOver()))
		}
		assert.ErrorContains(t, err, `PoCL cannot write to "/dev/null/.cache/pocl/kcache": set POCL_CACHE_DIR`)
		assert.NotContains(t, err.Error(), "install")
		return
	}
	poclOrdinal(t)
	t.Setenv("POCL_CACHE_DIR", "")
	require.NoError(t, os.Unsetenv("POCL_CACHE_DIR"))
	inOwnProcess(t, "HOME=/dev/null", "XDG_CACHE_HOME=")
}

func TestTheDomainOfAnAMDCardComesFromTheSystem(t *testing.T) {
	amd, other := &fstest.MapFile{Data: []byte("0x1002\n")}, &fstest.MapFile{Data: []byte("0x15b3\n")}
	devices := fstest.MapFS{
		"0000:c1:00.0/vendor": other, "0002:c1:00.0/vendor": amd,
		"0001:01:00.0/vendor": amd, "0002:01:00.0/vendor": amd,
	}
	assert.Equal(t, "0002:c1:00.0", withDomain(devices, "c1:00.0"))
	assert.Empty(t, withDomain(devices, "01:00.0"), "it could be either")
	assert.Equal(t, "0000:03:00.0", withDomain(devices, "03:00.0"))
}

func TestALibraryThatLacksAFunctionIsRefused(t *testing.T) {
	other, err := dl.Open("libm.so.6")
	if err != nil {
		t.Skip(err)
	}
	assert.ErrorContains(t, bind(other), "has no symbol clBuildProgram")
}

func TestDeclarationsMatchKhronosHeaders(t *testing.T) {
	if _, err := os.Stat("/usr/include/CL/cl_ext.h"); err != nil || gpuRequired() {
		t.Skip("current OpenCL headers are not installed")
	}
	var text strings.Builder
	text.WriteString(`#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_ext.h>
#define FUNCTION(result, name, ...) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
#include "functions.h"
`)
	header, err := sources.ReadFile("constants.h")
	require.NoError(t, err)
	constants := regexp.MustCompile(`#define (\w+) (.+)`).FindAllSubmatch(header, -1)
	require.NotEmpty(t, constants)
	for _, constant := range constants {
		fmt.Fprintf(&text, "_Static_assert(%s == %s, \"%[1]s\");\n", constant[1], constant[2])
	}
	file := filepath.Join(t.TempDir(), "check.c")
	require.NoError(t, os.WriteFile(file, []byte(text.String()), 0o600))
	compileC(t, "-c", file)
}
