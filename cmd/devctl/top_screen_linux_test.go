package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// openTopTerminal gives the two ends of a new pseudo-terminal: the person's and the program's.
func openTopTerminal(t *testing.T) (person, program *os.File) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skip("this system has no pseudo-terminals:", err)
	}
	person = os.NewFile(uintptr(fd), "ptmx")
	t.Cleanup(func() { _ = person.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = program.Close() })
	require.NoError(t, person.SetReadDeadline(time.Now().Add(jobHang)))
	return person, program
}

func TestTopRestoresTheTerminalHoweverItEnds(t *testing.T) {
	isolateJobs(t)
	for name, key := range map[string]string{"q": "q", "Ctrl-C": "\x03", "SIGTERM": ""} {
		t.Run(name, func(t *testing.T) {
			person, program := openTopTerminal(t)
			modes := func() *unix.Termios {
				modes, err := unix.IoctlGetTermios(int(program.Fd()), unix.TCGETS)
				require.NoError(t, err)
				return modes
			}
			shown := ""
			await := func(text string) {
				for chunk := make([]byte, 4096); !strings.Contains(shown, text); {
					n, err := person.Read(chunk)
					require.NoError(t, err, "waiting for %q after %q", text, shown)
					shown += string(chunk[:n])
				}
			}
			before := modes()
			top := devctlCommand(t, []string{"TERM=xterm"}, "top", "--interval", "1h")
			top.Stdin, top.Stdout = program, program
			require.NoError(t, top.Start())
			await("No running job found")
			assert.Contains(t, shown, ansi.SetModeAltScreenSaveCursor)
			assert.NotEqual(t, before, modes())

			if key == "" {
				require.NoError(t, top.Process.Signal(syscall.SIGTERM))
			} else {
				_, err := person.WriteString(key)
				require.NoError(t, err)
			}
			await(ansi.ResetModeAltScreenSaveCursor)
			assert.Equal(t, key != "", top.Wait() == nil, top.ProcessState)
			assert.Equal(t, before, modes())
		})
	}
}
