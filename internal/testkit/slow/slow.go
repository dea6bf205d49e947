// Package slow keeps the slow tests out of a plain go test. They run when GPUYARD_TEST_SLOW is 1, as it is in a step of
// CI and in the GPU kit. The package imports nothing of gpuyard's, so the tests of any package can use it.
package slow

import (
	"os"
	"testing"
)

const variable = "GPUYARD_TEST_SLOW"

// Wanted reports whether the slow tests run.
func Wanted() bool { return os.Getenv(variable) == "1" }

// Test marks a test or a subtest as slow, and skips it unless the slow tests run.
func Test(t testing.TB) {
	t.Helper()
	if !Wanted() {
		t.Skip("it is slow, so it runs only with " + variable + "=1")
	}
}

// Pick gives the quick size of a test, or its full size if the slow tests run.
func Pick[T any](quick, full T) T {
	if Wanted() {
		return full
	}
	return quick
}
