package testrig

import (
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"
)

func underRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// SkipUnderRaceDetector is for a test that counts Go allocations.
func SkipUnderRaceDetector(t testing.TB) {
	t.Helper()
	if underRaceDetector() {
		t.Skip("the race detector makes allocations of its own")
	}
}

// BuildFlags has the go command build as the test itself was built, with the race detector or without. It then finds
// the packages in its cache, where otherwise it would compile them all again, the standard library included.
func BuildFlags() []string {
	if underRaceDetector() {
		return []string{"-race", "-buildvcs=false"}
	}
	return []string{"-buildvcs=false"}
}

// GoBuild is the command by which a test builds a program.
func GoBuild(args ...string) *exec.Cmd {
	return exec.Command("go", slices.Concat([]string{"build"}, BuildFlags(), args)...)
}

// A program that has the race detector would otherwise sleep for a second as it exits.
func init() {
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")) // the name is valid
}
