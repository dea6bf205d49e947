//go:build cgo && linux

package cuda

/*
#include "call.h"

static result compiler_version(void) {
	result r = {0};
	int major = 0, minor = 0;
	(void)TRY(nvrtcVersion, &major, &minor);
	r.value = 1000 * major + 10 * minor;
	return r;
}

// list_architectures gives their number, and fills the list if it is long enough.
static result list_architectures(int *list, int length) {
	result r = {0};
	int count = 0;
	if (TRY(nvrtcGetNumSupportedArchs, &count) && count <= length) (void)TRY(nvrtcGetSupportedArchs, list);
	r.value = count;
	return r;
}
*/
import "C"

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gpuyard/gpuyard/internal/dl"
)

const loadingCompiler = "loading NVRTC"

type compiler struct {
	version       version
	file          string // the library's real name, which holds the patch level
	architectures []int
	include       []string // the folders of the toolkit's headers
}

var loadCompiler = sync.OnceValues(func() (*compiler, error) {
	var served version
	if d, err := loadDriver(); err == nil {
		served = d.newestToolkit()
	}
	library, err := findCompiler(compilerNames(served), compilerFolders())
	if err != nil {
		return nil, err
	}
	return newCompiler(library)
})

// CompilerVersion loads NVRTC if need be and gives its version, such as "13.0". It works without a driver, but calls
// Load, because of several NVRTCs it prefers one that the driver can serve. Its errors match backend.ErrUnavailable.
// It is safe across goroutines.
func CompilerVersion() (string, error) {
	nvrtc, err := loadCompiler()
	if err != nil {
		return "", err
	}
	return nvrtc.version.String(), nil
}

// newestToolkit is the driver's own, unless that has dropped one of the devices, as CUDA 13 did those before sm_75.
func (d *driver) newestToolkit() version {
	if slices.ContainsFunc(d.devices, func(dev *device) bool { return dev.architecture < 75 }) {
		return min(d.version, 12090)
	}
	return d.version
}

// compilerNames puts the newest first, but last those that are too new to serve.
func compilerNames(served version) []string {
	var suitable, newer []string
	for major := max(served.major(), 13); major >= 11; major-- {
		name := fmt.Sprintf("libnvrtc.so.%d", major)
		if major == 11 {
			name += ".2" // as every release from 11.2 to 11.8 is called
		}
		if served == 0 || major <= served.major() {
			suitable = append(suitable, name)
		} else {
			newer = append(newer, name)
		}
	}
	return slices.Concat(suitable, newer, []string{"libnvrtc.so"})
}

func compilerFolders() []string {
	var folders []string
	for _, root := range []string{
		os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda",
	} {
		if root != "" {
			folders = append(folders, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
	}
	return folders
}

// findCompiler tries each name on the system's path and then in the folders.
func findCompiler(names, folders []string) (*dl.Library, error) {
	var candidates []string
	for _, name := range names {
		candidates = append(candidates, name)
		for _, folder := range folders {
			if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
				candidates = append(candidates, filepath.Join(folder, name))
			}
		}
	}
	library, err := dl.Open(candidates...)
	if err != nil {
		return nil, unavailable(loadingCompiler, err.Error(), "kernels in source form need NVRTC: "+
			"install the CUDA toolkit or its cuda-nvrtc package, and set CUDA_HOME or LD_LIBRARY_PATH to find it")
	}
	return library, nil
}

func newCompiler(library *dl.Library) (*compiler, error) {
	const update = "install NVRTC 11.2 or later"
	if err := bindCompiler(library); err != nil {
		return nil, unavailable(loadingCompiler, err.Error(), update)
	}
	defer dl.GuardSignals()()
	var list [256]C.int
	release, listed := C.compiler_version(), C.list_architectures(&list[0], C.int(len(list)))
	if release.code != 0 || listed.code != 0 || listed.value == 0 || int(listed.value) > len(list) {
		return nil, unavailable(loadingCompiler, library.Path()+" does not work, and may be the toolkit's stub", update)
	}
	nvrtc := &compiler{version: version(release.value), file: filepath.Base(library.Path())}
	if file, err := filepath.EvalSymlinks(library.Path()); err == nil {
		nvrtc.file = filepath.Base(file)
		nvrtc.include = headerFolders(append([]string{filepath.Dir(file)}, compilerFolders()...))
	}
	for _, architecture := range list[:listed.value] {
		nvrtc.architectures = append(nvrtc.architectures, int(architecture))
	}
	// NVRTC opens this by name when it compiles, and would miss it in a folder that is not on the system's path. If it
	// is nowhere, the compiler's log says so.
	_, _ = dl.Open(filepath.Join(filepath.Dir(library.Path()), "libnvrtc-builtins.so."+nvrtc.version.String()))
	return nvrtc, nil
}

// headerLayouts say where a toolkit's headers are, from the folder of its libraries. Each starts with the runtime's.
var headerLayouts = [][]string{
	{"../include"},           // NVIDIA's installers, conda, and Python's wheels from CUDA 13
	{"../targets/*/include"}, // the top of a conda environment
	{"../../cuda_runtime/include", "../../*/include"}, // earlier wheels, one for each part
	{"../../include"}, // Debian
}

// headerFolders gives those of the first toolkit that has headers, since two releases' headers do not mix.
func headerFolders(libraryFolders []string) (folders []string) {
	for _, libraries := range libraryFolders {
		for _, layout := range headerLayouts {
			if len(glob(libraries, layout[0]+"/vector_types.h")) == 0 {
				continue
			}
			for _, pattern := range layout {
				// CUDA 13 moved libcu++ and CUB to a folder of their own.
				folders = slices.Concat(folders, glob(libraries, pattern), glob(libraries, pattern+"/cccl"))
			}
			return folders
		}
	}
	return nil
}

var quoteGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func glob(folder, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(quoteGlob.Replace(folder), pattern)) // the patterns are sound
	return found
}

// headerStamp changes when the toolkit's headers are updated, as they can be without NVRTC.
func (n *compiler) headerStamp() (stamp string) {
	for _, folder := range n.include {
		if info, err := os.Stat(folder); err == nil {
			stamp += fmt.Sprintf(", with %s of %d", folder, info.ModTime().Unix())
		}
	}
	return stamp
}
