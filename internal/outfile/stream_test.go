//go:build unix

package outfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileThatTheProcessWasHandedIsOnlyAddedTo(t *testing.T) {
	t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", "1")
	for _, mode := range []int{0, syscall.O_APPEND} {
		// Unlike the files of package os, this one stays open across exec, as a shell's does.
		path := filepath.Join(t.TempDir(), "job.out")
		descriptor, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|mode, 0o600)
		require.NoError(t, err)
		handed := os.NewFile(uintptr(descriptor), path)

		for _, name := range []string{path, fmt.Sprint("/dev/fd/", descriptor)} {
			_, err = handed.WriteString("before\n")
			require.NoError(t, err)
			file, _, err := Create(Name{Pattern: name, PerDevice: true}, func(text string) { t.Error(text) })
			require.NoError(t, err)
			_, err = file.Seek(0, io.SeekStart)
			require.Error(t, err)
			log := NewLog(file)
			_, err = log.Write([]byte("row\n"))
			require.NoError(t, err)
			require.NoError(t, log.Close())
		}
		require.NoError(t, handed.Close())
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "before\nrow\nbefore\nrow\n", string(text))
		assert.False(t, IsStream(path), "once it is closed")
	}
	assert.True(t, IsStream(os.DevNull))
}
