package compile

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

//go:embed testdata/meanings.txt
var meaningsText string

// meaning is a .cu file that has host code, with what its device code must see. Each constant is made the length of an
// array, since that can be read with no GPU.
type meaning struct {
	name      string
	files     map[string]string
	constants []constant
	refusal   string
}

type constant struct {
	array, expression string
	want              int
}

const meaningSource = "solver.cu"

var (
	wantLine        = regexp.MustCompile(`^want (\d+): (.*)`)
	needsLibcudacxx = regexp.MustCompile(`<type_traits>|<cuda/`)
)

func meanings(t *testing.T) (all []meaning) {
	for _, text := range strings.Split(meaningsText, "\n== ")[1:] {
		name, text, _ := strings.Cut(text, "\n")
		m, file := meaning{name: name, files: map[string]string{}}, meaningSource
		for line := range strings.Lines(text) {
			if want := wantLine.FindStringSubmatch(line); want != nil {
				n, err := strconv.Atoi(want[1])
				require.NoError(t, err)
				c := constant{fmt.Sprint("constant", len(m.constants)), want[2], n}
				m.constants = append(m.constants, c)
				m.files[file] += fmt.Sprintf("__device__ char %s[%s];\n", c.array, c.expression)
			} else if refusal, ok := strings.CutPrefix(line, "refused: "); ok {
				m.refusal = strings.TrimSpace(refusal)
			} else if header, ok := strings.CutPrefix(line, "file "); ok {
				file = strings.TrimSpace(header)
			} else {
				m.files[file] += line
			}
		}
		m.files[meaningSource] += "__global__ void kernel() {}\nint main() { kernel<<<1, 1>>>(); }\n"
		all = append(all, m)
	}
	return all
}

// write gives the path of the source.
func (m meaning) write(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range m.files {
		writeFile(t, filepath.Join(dir, name), text)
	}
	return filepath.Join(dir, meaningSource)
}

func TestAFileWithHostCodeKeepsItsMeaningOrIsRefused(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		for _, m := range meanings(t) {
			t.Run(m.name, func(t *testing.T) {
				if needsLibcudacxx.MatchString(m.files[meaningSource]) {
					slow.Test(t)
				}
				src := Source{Name: m.write(t), CUDA: m.files[meaningSource]}
				if m.refusal != "" {
					_, err := Build(d.ctx, d.info, src, "")
					assert.ErrorContains(t, err, m.refusal)
					return
				}
				program := d.build(t, src, "")
				for _, c := range m.constants {
					_, size, err := program.Variable(c.array)
					require.NoError(t, err)
					assert.EqualValues(t, c.want, size, c.expression)
				}
			})
		}
	})
}

func TestTheMeaningsThatAreWantedAreNvccs(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	nvcc, err := exec.LookPath(filepath.Join(os.Getenv("CUDA_HOME"), "bin", "nvcc"))
	if err != nil {
		t.Skip("needs CUDA_HOME to name a toolkit with nvcc")
	}
	for _, m := range meanings(t) {
		if m.refusal != "" {
			continue
		}
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			source := m.write(t)
			log, err := exec.Command(nvcc, "-std=c++17", "-ptx", source, "-o", source+".ptx").CombinedOutput()
			require.NoError(t, err, "%s", log)
			ptx, err := os.ReadFile(source + ".ptx")
			require.NoError(t, err)
			for _, c := range m.constants {
				size := regexp.MustCompile(c.array + `\[(\d+)\]`).FindSubmatch(ptx)
				require.NotNil(t, size, c.expression)
				assert.Equal(t, fmt.Sprint(c.want), string(size[1]), c.expression)
			}
		})
	}
}
