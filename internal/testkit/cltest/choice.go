// Package cltest is what tests of several packages need for OpenCL: the choice of a device, and a foreign library.
package cltest

import (
	"os"
	"strings"
)

// Variable points the tests at an OpenCL device. It holds any part of the device's name or of its platform's.
const Variable = "GPUYARD_TEST_OPENCL"

// HasChoice reports whether Variable is set.
func HasChoice() bool { return os.Getenv(Variable) != "" }

// IsChosen reports whether Variable names the device, in any case of letters. It names all if it is not set.
func IsChosen(platform, name string) bool {
	return strings.Contains(strings.ToLower(platform+"\n"+name), strings.ToLower(os.Getenv(Variable)))
}

// PoCL reads the variable once, when whatever comes first loads the driver. Version 4 renamed the devices, and takes
// the old name too.
func init() {
	if _, set := os.LookupEnv("POCL_DEVICES"); !set {
		_ = os.Setenv("POCL_DEVICES", "pthread pthread") // the name is valid
	}
}
