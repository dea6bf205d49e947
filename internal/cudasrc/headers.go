// Package cudasrc gets CUDA C++ as people write it through NVRTC: it supplies the standard headers, leaves out host
// code, reads C++ names, and asks the compiler about kernels' parameters. All functions are safe across goroutines.
package cudasrc

import (
	"embed"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

//go:embed headers
var headerFiles embed.FS

// standIns gives, for each of our headers, the other names that it goes by.
var standIns = map[string]string{
	"assert.h": "cassert", "float.h": "cfloat", "inttypes.h": "cinttypes", "limits.h": "climits", "math.h": "cmath",
	"stdint.h": "cstdint", "stdio.h": "cstdio", "string.h": "cstring memory.h", "time.h": "ctime",
	"stdlib.h": "cstdlib sys/types.h", "cub-for-kernels": "cub/cub.cuh", "thrust-for-kernels": "thrust/complex.h",
	"stddef.h": "cstddef stdbool.h cstdbool stdalign.h stdarg.h cstdarg iso646.h ciso646 new initializer_list",
	"gpuyard-host": `any atomic bitset chrono condition_variable deque exception filesystem forward_list fstream
		functional future iomanip ios iosfwd iostream istream iterator list locale map memory mutex numeric optional
		ostream queue random regex set span sstream stack stdexcept string string_view system_error thread typeinfo
		unordered_map unordered_set valarray variant vector`,
}

var (
	// hostOnly matches the headers of the system and of well-known libraries that have nothing for device code. No
	// other header may be missing, since it could define a macro that changes a kernel.
	hostOnly = regexp.MustCompile(`^(?:(?:sys|arpa|netinet|linux|boost|GL|GLFW|nvtx3|thrust)/.*|` +
		`c(?:ctype|errno|fenv|locale|signal|wchar)|(?:ctype|errno|error|fenv|locale|signal|wchar|malloc|dirent|dlfcn|` +
		`fcntl|getopt|libgen|pthread|sched|semaphore|spawn|strings|unistd|omp|mpi|hdf5|cublas\w*|cusolver\w*|` +
		`cusparse\w*|nccl|nvml|nvrtc|nvToolsExt|cuda_gl_interop|cuda_profiler_api)\.h)$`)
	deviceThrust = regexp.MustCompile(`^thrust/(?:complex|functional|pair|tuple)\.h$`)
)

func isHostOnly(header string) bool {
	return hostOnly.MatchString(header) && !deviceThrust.MatchString(header) ||
		standardHeaders()[header] == "#include <gpuyard-host>\n"
}

var standardHeaders = sync.OnceValue(func() map[string]string {
	headers := map[string]string{}
	files, _ := headerFiles.ReadDir("headers") // embedded files can always be read
	for _, file := range files {
		text, _ := headerFiles.ReadFile("headers/" + file.Name())
		headers[file.Name()] = string(text)
		for name := range strings.FieldsSeq(standIns[file.Name()]) {
			headers[name] = "#include <" + file.Name() + ">\n"
		}
	}
	return headers
})

// Headers gives the standard headers by name, but for those whose names the source uses for headers of its own.
func (u *Unit) Headers() map[string]string {
	headers := maps.Clone(standardHeaders())
	for _, f := range u.files {
		for _, in := range f.includes {
			delete(headers, in.name)
		}
	}
	return headers
}

// isToolkit reports whether a directory has NVIDIA's headers, which are made for NVRTC as they are.
func isToolkit(dir string) bool {
	return isFile(dir, "vector_types.h") || isFile(dir, "cuda/std/limits")
}

func isFile(dir, name string) bool {
	info, err := os.Stat(filepath.Join(dir, name))
	return err == nil && info.Mode().IsRegular()
}
