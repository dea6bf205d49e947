//go:build cgo && linux

package cuda

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	//go:embed types.h
	typesHeader string
	//go:embed symbols.h
	symbolsHeader string
)

const toolkitHeaders = "#include <cuda.h>\n#include <nvrtc.h>\n"

func includeFolder(t *testing.T) string {
	if folder := os.Getenv("GPUYARD_TEST_CUDA_INCLUDE"); folder != "" {
		return folder
	}
	for _, libraries := range append(compilerFolders(), "/usr/lib") {
		root := filepath.Dir(libraries)
		for _, pattern := range []string{"include/nvrtc.h", "targets/*/include/nvrtc.h"} {
			if found, _ := filepath.Glob(filepath.Join(root, pattern)); len(found) > 0 {
				folder := filepath.Dir(found[0])
				header, _ := os.ReadFile(filepath.Join(folder, "cuda.h"))
				if regexp.MustCompile(`#define CUDA_VERSION 1[3-9]`).Match(header) {
					return folder
				}
			}
		}
	}
	t.Skip("no cuda.h and nvrtc.h from CUDA 13 or later: set GPUYARD_TEST_CUDA_INCLUDE to their folder")
	return ""
}

// runC compiles the declarations and the body of a main function, and gives what that prints.
func runC(t *testing.T, declarations, body string) string {
	program := filepath.Join(t.TempDir(), "probe")
	cc := exec.CommandContext(t.Context(), "cc", "-I", includeFolder(t), "-o", program, "-x", "c", "-")
	cc.Stdin = strings.NewReader(
		"#include <stddef.h>\n#include <stdio.h>\n" + declarations + "int main(void) {" + body + "}")
	output, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", output)
	output, err = exec.CommandContext(t.Context(), program).Output()
	require.NoError(t, err)
	return string(output)
}

func TestConstantsAndLayoutsMatchTheToolkit(t *testing.T) {
	var body strings.Builder
	show := func(expression string) { fmt.Fprintf(&body, `printf("%s = %%ld\n", (long)%[1]s);`, expression) }
	all := func(pattern, text string) [][]string {
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		require.NotEmpty(t, found, pattern)
		return found
	}
	const declared = `(\w+)(?:\[\d+\])?[,;]`
	for _, constant := range all(`(\w+) = \d+,`, typesHeader) {
		show(constant[1])
	}
	for _, line := range all(`typedef [^{(\n]*;`, typesHeader) {
		for _, name := range all(declared, line[0]) {
			show("sizeof(" + name[1] + ")")
		}
	}
	for _, structure := range all(`typedef (?:struct|union) \{([^}]*)\} (\w+);`, typesHeader) {
		show("sizeof(" + structure[2] + ")")
		for _, field := range all(declared, structure[1]) {
			show(fmt.Sprintf("offsetof(%s, %s)", structure[2], field[1]))
			show(fmt.Sprintf("sizeof(((%s *)0)->%s)", structure[2], field[1]))
		}
	}
	require.Equal(t, runC(t, toolkitHeaders, body.String()), runC(t, typesHeader, body.String()))
}

func TestSignaturesAndVersionsMatchTheToolkit(t *testing.T) {
	// EXPANDED shows the name that the toolkit's macros would bind.
	const checks = `
#include <cudaTypedefs.h>
__typeof__(*(PFN_cuStreamGetCaptureInfo_v11030)0) cuStreamGetCaptureInfo_v2; // which the header no longer declares
#define EXPANDED(name) #name
#define CHECK(result, spelt, name, ...) \
	if (!__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__))) puts(spelt " has other parameters"); \
	if (__builtin_strcmp(spelt, EXPANDED(name))) puts(spelt " is now " EXPANDED(name));
#define DRIVER(name, ...) CHECK(CUresult, #name, name, __VA_ARGS__)
#define COMPILER(name, ...) CHECK(nvrtcResult, #name, name, __VA_ARGS__)
`
	faults := runC(t, toolkitHeaders+symbolsHeader+checks,
		"DRIVER_SYMBOLS(DRIVER) NEWER_SYMBOLS(DRIVER) COMPILER_SYMBOLS(COMPILER)")
	require.Equal(t, "cuGraphAddKernelNode is now cuGraphAddKernelNode_v2\n"+
		"cuGraphExecKernelNodeSetParams is now cuGraphExecKernelNodeSetParams_v2\n"+
		"cuEventElapsedTime is now cuEventElapsedTime_v2\n", faults, "only what older drivers need")
}

func TestErrorNamesMatchTheToolkit(t *testing.T) {
	header, err := os.ReadFile(filepath.Join(includeFolder(t), "cuda.h"))
	require.NoError(t, err)
	names := map[string]string{}
	for _, match := range regexp.MustCompile(`CUDA_ERROR_(\w+) += (\d+)`).FindAllStringSubmatch(string(header), -1) {
		names[match[2]] = match[1]
	}
	for code, s := range statuses {
		require.Equal(t, names[fmt.Sprint(code)], s.name, "code %d", code)
	}
}
