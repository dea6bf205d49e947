//go:build cgo && unix

package opencl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const loaderHint = "install an ICD loader, such as the package ocl-icd-libopencl1, and your device's OpenCL driver"

var (
	vendorLibraries = []string{"libnvidia-opencl.so.1", "libamdocl64.so", "libigdrcl.so", "libpocl.so.2"}
	libraryFolders  = []string{
		"/usr/lib/*-linux-gnu", "/usr/lib/*-linux-gnu/intel-opencl", "/usr/lib64", "/usr/lib",
		"/usr/local/nvidia/lib64", "/opt/rocm/lib",
	}
)

// platformHint says what to do about a platform that has no device, where the cause is known.
func platformHint(name string) string {
	switch name {
	case poclPlatform:
		return poclCacheHint()
	case rusticlPlatform:
		return fmt.Sprintf("Rusticl shows only the drivers that RUSTICL_ENABLE names, such as radeonsi, iris or "+
			"llvmpipe, and that is %q", os.Getenv("RUSTICL_ENABLE"))
	}
	return ""
}

// poclCacheHint is empty unless PoCL cannot write to its cache. It has no device if it cannot make the folder, and
// builds nothing if it cannot write there.
func poclCacheHint() string {
	folder := os.Getenv("POCL_CACHE_DIR")
	if folder == "" {
		base, _ := os.UserCacheDir() // PoCL has the same rule, and uses /tmp where that finds none
		folder = filepath.Join(cmp.Or(base, "/tmp"), "pocl", "kcache")
		if os.Getenv("POCL_KERNEL_CACHE") == "0" {
			folder = filepath.Join(filepath.Dir(folder), "uncached")
		}
	}
	const writable = 2
	if syscall.Access(folder, writable) == nil {
		return ""
	}
	return fmt.Sprintf("PoCL cannot write to %q: set POCL_CACHE_DIR to a folder that it can write to", folder)
}

// discoveryHint says what to do when the loader finds no device.
func discoveryHint() string {
	return hintFor(slices.Concat(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), libraryFolders), registrations())
}

func hintFor(folders []string, registered string) string {
	var hints []string
	for _, name := range []string{"OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "CUDA_VISIBLE_DEVICES", "POCL_DEVICES"} {
		if setting, ok := os.LookupEnv(name); ok {
			hints = append(hints, fmt.Sprintf("check %s, which is %q", name, setting))
		}
	}
	if path := unregistered(folders, registered); path != "" {
		hints = append(hints, path+" is installed but not registered: put its path in an .icd file in "+vendorsFolder())
	} else {
		hints = append(hints, "install your device's OpenCL driver, or pocl-opencl-icd to run on the CPU")
	}
	return strings.Join(hints, "; ")
}

// unregistered finds a vendor's library that the loader has not been told of. It loads none.
func unregistered(folders []string, registered string) string {
	for _, library := range vendorLibraries {
		if stem, _, _ := strings.Cut(library, ".so"); strings.Contains(registered, stem) {
			continue
		}
		for _, folder := range folders {
			if paths, _ := filepath.Glob(filepath.Join(folder, library)); len(paths) > 0 {
				return paths[0]
			}
		}
	}
	return ""
}

func vendorsFolder() string {
	if folder := os.Getenv("OCL_ICD_VENDORS"); folder != "" {
		return folder
	}
	return "/etc/OpenCL/vendors"
}

// registrations is the text in which the loader looks for the names of libraries.
func registrations() string {
	texts := []string{os.Getenv("OCL_ICD_FILENAMES")}
	files, _ := os.ReadDir(vendorsFolder()) // what cannot be read registers nothing
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".icd" {
			text, _ := os.ReadFile(filepath.Join(vendorsFolder(), file.Name()))
			texts = append(texts, string(text))
		}
	}
	return strings.Join(texts, "\n")
}
