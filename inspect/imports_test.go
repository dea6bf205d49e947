package inspect

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgramsLinkNoToolingThatTheyDidNotAskFor(t *testing.T) {
	const module = "github.com/gpuyard/gpuyard/"
	out, err := exec.Command("go", "list", "-deps", module+"devmgr", module+"config", module+"inspect").CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip("there is no Go to list imports with")
	}
	require.NoError(t, err, "%s", out)
	linked := strings.Fields(string(out))
	require.Contains(t, linked, module+"bufpool")
	for _, pkg := range linked {
		assert.NotRegexp(t, `prometheus|nvml|cobra|/pprof($|/profile)|golang.org/x/term|tcell|termbox|charm`, pkg)
	}
}
