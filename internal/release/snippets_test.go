package release

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

const guide = "docs/guide.md"

func readmeProgram(t *testing.T) string {
	t.Helper()
	blocks := code(t, "README.md", "go")
	require.NotEmpty(t, blocks)
	return blocks[0]
}

// runEverywhere builds a program, and gives check its output on each kind of device that the machine has.
func runEverywhere(t *testing.T, source string, check func(t *testing.T, output string), variables ...string) {
	t.Helper()
	dir := t.TempDir()
	file, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "program.exe")
	require.NoError(t, os.WriteFile(file, []byte(source), 0o644))
	output, err := testrig.GoBuild("-o", program, file).CombinedOutput()
	require.NoError(t, err, "%s", output)

	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		run := exec.Command(program)
		run.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GPUYARD_") })
		run.Env = append(run.Env, "GPUYARD_BACKEND="+cfg.Backend, "GPUYARD_KERNELS_CACHE="+cfg.Kernels.Cache)
		if list := cfg.Devices.List; len(list) != 0 {
			run.Env = append(run.Env, "GPUYARD_DEVICES="+list[0].String())
		}
		run.Env = append(run.Env, variables...)
		var complaints strings.Builder
		run.Stderr = &complaints
		output, err := run.Output()
		require.NoError(t, err, "%s%s", output, &complaints)
		check(t, string(output))
	})
}

func TestMain(m *testing.M) { testrig.Main(m) }

func TestTheREADMEsProgramPrintsWhatTheREADMESays(t *testing.T) {
	runEverywhere(t, readmeProgram(t), func(t *testing.T, output string) {
		assert.Contains(t, prose(t, "README.md"), "prints `"+strings.TrimSpace(output)+"`")
	})
}

func TestTheGuideRunsAsOneProgramAndIsCleanUnderDebug(t *testing.T) {
	source := strings.NewReplacer(
		"import (", `import ("context"; "errors"; "github.com/gpuyard/gpuyard/ops"`,
		"func main() {", "func main() {\n"+strings.Join(code(t, guide, "go"), "")+"}\nfunc _() {",
	).Replace(readmeProgram(t))
	for _, debug := range []string{"GPUYARD_DEBUG=false", "GPUYARD_DEBUG=true"} {
		t.Run(debug, func(t *testing.T) {
			runEverywhere(t, source, func(t *testing.T, output string) {
				assert.Contains(t, output, "\n2\n", "the first element of the pinned copy")
				assert.Contains(t, output, "\nfull: true\n")
			}, debug)
		})
	}
}

// importer gives the packages that have been loaded, by path.
type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) { return i[path], nil }

func importsOf(t *testing.T, source string) importer {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.ImportsOnly)
	require.NoError(t, err)
	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	settings := &packages.Config{Mode: packages.NeedName | packages.NeedTypes, BuildFlags: testrig.BuildFlags()}
	loaded, err := packages.Load(settings, paths...)
	require.NoError(t, err)
	imports := importer{}
	for _, p := range loaded {
		require.Empty(t, p.Errors)
		imports[p.PkgPath] = p.Types
	}
	return imports
}

func TestTheOtherPagesSnippetsTypeCheck(t *testing.T) {
	prelude := read(t, "internal/release/testdata/surroundings.go")
	imports := importsOf(t, prelude)
	for _, page := range append(docs(t), "README.md") {
		for i, snippet := range code(t, page, "go") {
			if page == guide || snippet == readmeProgram(t) {
				continue // these are run
			}
			if _, declared, ok := strings.Cut("\n"+snippet, "\nfunc "); ok {
				snippet = "_ = func" + declared[strings.Index(declared, "("):]
			}
			files := token.NewFileSet()
			source := prelude + fmt.Sprintf("func _() error {\n//line /%s, snippet %d:1\n%sreturn nil\n}", page, i+1, snippet)
			file, err := parser.ParseFile(files, "", source, 0)
			require.NoError(t, err)
			checker := types.Config{Importer: imports, Error: func(err error) {
				assert.ErrorContains(t, err, "declared and not used") // a fragment may leave its results to the reader
			}}
			_, _ = checker.Check("snippet", files, []*ast.File{file}, nil) // Error has had every one
		}
	}
}

func TestTheManualsCCompilesAgainstTheHeader(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("there is no C compiler")
	}
	snippets := code(t, "docs/c.md", "c")
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		compiler := exec.Command("cc", "-xc", "-std=c99", "-Werror", "-fsyntax-only", "-I"+root+"/capi", "-")
		const before = "#include <stdio.h>\n#include <gpuyard.h>\nvoid f(void) {\n"
		compiler.Stdin = strings.NewReader(before + snippet + "}\n")
		output, err := compiler.CombinedOutput()
		assert.NoError(t, err, "%s", output)
	}
}
