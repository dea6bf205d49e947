//go:build cgo && linux && (amd64 || arm64)

package dl_test

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/dl"
)

var meddledWith = []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGXFSZ}

// handling is what the kernel has for those signals, but for the masks, and this thread's signal stack.
func handling(t *testing.T) (state [4][4]uintptr) {
	const restorer = 0x4000000 // a flag that is the C library's own business
	for i, number := range meddledWith {
		_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION,
			uintptr(number), 0, uintptr(unsafe.Pointer(&state[i])), 8, 0, 0)
		require.Zero(t, errno)
		state[i] = [4]uintptr{state[i][0], state[i][1] &^ restorer}
	}
	_, _, errno := syscall.RawSyscall(syscall.SYS_SIGALTSTACK, 0, uintptr(unsafe.Pointer(&state[3])), 0)
	require.Zero(t, errno)
	return state
}

func build(t *testing.T, args ...string) string {
	library := filepath.Join(t.TempDir(), "libmeddler.so")
	args = append([]string{"-shared", "-fPIC", "-o", library, "testdata/meddler.c"}, args...)
	output, err := exec.CommandContext(t.Context(), "cc", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return library
}

func TestTheProgramsHandlersRunWhileALibraryMeddles(t *testing.T) {
	arrived := make(chan os.Signal, len(meddledWith))
	for _, number := range meddledWith {
		signal.Notify(arrived, number)
	}
	defer signal.Stop(arrived)
	for name, flags := range map[string][]string{
		"a table that can be written": {"-Wl,-z,lazy"},
		"a sealed table":              {"-Wl,-z,relro,-z,now", "-fno-plt"},
	} {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			// The meddler is only a dependency of the first of these, as a driver's compiler is.
			meddler, before := build(t, flags...), handling(t)
			_, err := dl.Open(build(t, "-DCALLER", "-Dconstructor=unused", "-Wl,--no-as-needed", meddler))
			require.NoError(t, err)
			require.Equal(t, before, handling(t), "what it did as it loaded is undone")

			_, err = dl.Open(build(t, "-DCALLER", meddler))
			require.NoError(t, err)
			assert.Equal(t, before, handling(t))
			assert.ElementsMatch(t, meddledWith, []os.Signal{<-arrived, <-arrived, <-arrived})
		})
	}
}

func TestAGuardKeepsWhatTheProgramChangesMeanwhile(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	arrived := make(chan os.Signal, 1)
	defer signal.Stop(arrived)
	for _, change := range []func(){
		func() { signal.Ignore(syscall.SIGINT) }, func() { signal.Notify(arrived, syscall.SIGINT) },
	} {
		before, done := handling(t), dl.GuardSignals()
		change()
		changed := handling(t)
		done()
		assert.NotEqual(t, before, changed)
		assert.Equal(t, changed, handling(t))
	}
}
