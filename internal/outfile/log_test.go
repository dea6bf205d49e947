//go:build unix

package outfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newLog(t testing.TB, flag int) *Log {
	file, err := os.OpenFile(filepath.Join(t.TempDir(), "log"), flag|os.O_CREATE, 0o600)
	require.NoError(t, err)
	return NewLog(&File{File: file})
}

func TestEveryRowIsInTheFileBeforeClose(t *testing.T) {
	// The system refuses to map a file that is open only for writing.
	for name, flag := range map[string]int{"mapped": os.O_RDWR, "plain": os.O_WRONLY} {
		t.Run(name, func(t *testing.T) {
			log := newLog(t, flag)
			var want strings.Builder
			for i := 0; want.Len() < 3*logStep; i++ {
				_, err := fmt.Fprintf(io.MultiWriter(log, &want), "row %d\n", i)
				require.NoError(t, err)
			}
			assert.Equal(t, name == "plain", log.plain)
			open, err := os.ReadFile(log.Name())
			require.NoError(t, err)
			assert.Equal(t, want.String(), strings.TrimRight(string(open), "\n")+"\n")

			require.NoError(t, log.Close())
			closed, err := os.ReadFile(log.Name())
			require.NoError(t, err)
			assert.Equal(t, want.String(), string(closed))
		})
	}
}

func TestALogThatAnotherProgramEmptiesIsAnErrorAndNoCrash(t *testing.T) {
	log := newLog(t, os.O_RDWR)
	_, err := log.Write([]byte("first\n"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(log.Name(), 0))
	_, err = log.Write([]byte("second\n"))
	assert.ErrorContains(t, err, "cut short by another program")
	assert.NoError(t, log.Close())
}

func BenchmarkLog(b *testing.B) {
	for name, flag := range map[string]int{"mapped": os.O_RDWR, "plain": os.O_WRONLY} {
		b.Run(name, func(b *testing.B) {
			log, row := newLog(b, flag), []byte("alloc,123456,1048576,0\n")
			for b.Loop() {
				if _, err := log.Write(row); err != nil {
					b.Fatal(err)
				}
			}
			require.NoError(b, log.Close())
		})
	}
}
