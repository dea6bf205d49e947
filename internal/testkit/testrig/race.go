package testrig

import (
	"runtime/debug"
	"slices"
	"testing"
)

// SkipUnderRaceDetector is for a test that counts Go allocations.
func SkipUnderRaceDetector(t testing.TB) {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	if info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes allocations of its own")
	}
}
