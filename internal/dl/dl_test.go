//go:build cgo && linux

package dl_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/dl"
)

func TestOpenTakesTheFirstLibraryThatLoads(t *testing.T) {
	library, err := dl.Open("libabsent.so.1", "libm.so.6", "libc.so")
	require.NoError(t, err)
	require.True(t, filepath.IsAbs(library.Path()), library.Path())

	address, err := library.Symbol("cos")
	require.NoError(t, err)
	require.NotNil(t, address)
	_, err = library.Symbol("no_such_function")
	require.ErrorContains(t, err, library.Path()+" has no symbol no_such_function")
}

func TestOpenGivesAReasonForEveryName(t *testing.T) {
	_, err := dl.Open("libabsent.so.1", "", "libm.so.6\x00x", "libmissing.so")
	for _, want := range []string{"libabsent.so.1", `"" is not`, `\x00x" is not`, "libmissing.so"} {
		require.ErrorContains(t, err, want)
	}
	_, err = dl.Open()
	require.ErrorContains(t, err, "no library is named")
}
