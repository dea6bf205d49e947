//go:build cgo && linux

package preload

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// folderOf finds one of the headers of a toolkit for CUDA 13 or later.
func folderOf(t *testing.T, header, sign string) string {
	for _, root := range []string{os.Getenv("CUDA_HOME"), "/usr/local/cuda"} {
		for _, pattern := range []string{
			"include", "targets/*/include", "extras/CUPTI/include", "extras/CUPTI/targets/*/include",
		} {
			found, _ := filepath.Glob(filepath.Join(root, pattern, header))
			for _, path := range found {
				if text, _ := os.ReadFile(path); regexp.MustCompile(sign).Match(text) {
					return filepath.Dir(path)
				}
			}
		}
	}
	t.Skipf("no %s from CUDA 13 or later: set CUDA_HOME", header)
	return ""
}

// runC compiles the declarations and the body of a main function, and gives what that prints.
func runC(t *testing.T, folders []string, declarations, body string) string {
	need(t, "cc")
	j := newJob(t)
	text := "#include <stddef.h>\n#include <stdio.h>\n" + declarations + "\nint main(void) {" + body + "}"
	require.NoError(t, os.WriteFile(j.path("probe.c"), []byte(text), 0o600))
	words := []string{"cc", "-o", "probe", "probe.c", "-I" + source(t, "c")}
	for _, folder := range folders {
		words = append(words, "-I"+folder)
	}
	j.succeed(words...)
	return j.succeed(j.path("probe")).stdout
}

// describe gives statements that print each constant, plain type and field that one of our headers declares.
func describe(t *testing.T, header string) string {
	text, err := os.ReadFile(filepath.Join("c", header))
	require.NoError(t, err)
	var body strings.Builder
	show := func(expression string) { fmt.Fprintf(&body, `printf("%s = %%ld\n", (long)%[1]s);`, expression) }
	all := func(pattern, text string) [][]string {
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		require.NotEmpty(t, found, pattern)
		return found
	}
	const declared = `(\w+)(?:\[\d+\])?[,;]`
	for _, constant := range all(`(\w+) = \d+,`, string(text)) {
		show(constant[1])
	}
	for _, line := range all(`typedef (?:int|unsigned|uint64_t|struct opaque \*).*`, string(text)) {
		for _, name := range all(declared, line[0]) {
			show("sizeof(" + name[1] + ")")
		}
	}
	for _, structure := range all(`typedef struct \{([^}]*)\} (\w+);`, string(text)) {
		for _, field := range all(declared, structure[1]) {
			if field[1] != "unused" {
				show(fmt.Sprintf("offsetof(%s, %s)", structure[2], field[1]))
				show(fmt.Sprintf("sizeof(((%s *)0)->%s)", structure[2], field[1]))
			}
		}
	}
	return body.String()
}

const checkSignature = `
#define CHECK(name, parameters, ...) \
	if (!__builtin_types_compatible_p(__typeof__(name), RESULT parameters)) puts(#name " has other parameters");
`

func TestDriverDeclarationsMatchTheToolkit(t *testing.T) {
	folders := []string{folderOf(t, "cuda.h", `#define CUDA_VERSION 1[3-9]`)}
	body := describe(t, "cuda_types.h") + `printf("%p\n", CU_STREAM_PER_THREAD);`
	require.Equal(t, runC(t, folders, "#include <cuda.h>", body), runC(t, nil, `#include "cuda_types.h"`, body))

	// The macro has cuda.h declare every version of each function, under the name that the driver exports.
	const declarations = "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n#include \"cuda_calls.h\"\n" +
		"#define RESULT CUresult" + checkSignature
	require.Empty(t, runC(t, folders, declarations, "HELPER_CALLS(CHECK) ALL_HOOKS(CHECK)"))
}

func TestCUPTIDeclarationsMatchTheToolkit(t *testing.T) {
	folders := []string{
		folderOf(t, "cuda.h", `#define CUDA_VERSION 1[3-9]`), folderOf(t, "cupti_activity.h", "CUpti_ActivityKernel1"),
	}
	body := describe(t, "cupti_types.h")
	ours := runC(t, nil, "#include \"cuda_types.h\"\n#include \"cupti_types.h\"", body)
	require.Equal(t, runC(t, folders, "#include <cupti_activity.h>", body), ours)
	// Records of the newer versions are read as the older ones.
	const newer = "#include <cupti_activity.h>\n#define CUpti_ActivityKernel9 CUpti_ActivityKernel10\n" +
		"#define CUpti_ActivityMemcpy5 CUpti_ActivityMemcpy6"
	require.Equal(t, runC(t, folders, newer, body), ours)

	const declarations = "#include <cupti_activity.h>\n#include \"cupti_calls.h\"\n" +
		"#define RESULT CUptiResult" + checkSignature
	require.Empty(t, runC(t, folders, declarations, "CUPTI_CALLS(CHECK)"))
}
