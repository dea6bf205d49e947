// Package cudasrc gets CUDA C++ as people write it through NVRTC: it supplies the standard headers, leaves out host
// code, reads C++ names, and asks the compiler about kernels' parameters. All functions are safe across goroutines.
package cudasrc

import (
	"embed"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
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
		`fcntl|getopt|libgen|pthread|sched|semaphore|spawn|strings|unistd|alloca|endian|execinfo|features|netdb|` +
		`poll|pwd|syslog|termios|\w+intrin|cpuid|cxxabi|omp|mpi|hdf5|cublas\w*|cusolver\w*|` +
		`cusparse\w*|nccl|nvml|nvrtc|nvToolsExt|cuda_gl_interop|cuda_profiler_api)\.h)$`)
	deviceThrust = regexp.MustCompile(`^thrust/(?:complex|functional|pair|tuple)\.h$`)
)

// versionMacros has, for headers that are taken as empty, the macros by which sources tell that they have the library.
var versionMacros = map[string]string{
	"MPI_VERSION": "mpi.h", "MPI_SUBVERSION": "mpi.h", "OPEN_MPI": "mpi.h", "OMPI_MAJOR_VERSION": "mpi.h",
	"MPICH": "mpi.h", "MPICH_VERSION": "mpi.h", "MPICH_NUMVERSION": "mpi.h", "H5_VERS_MAJOR": "hdf5.h",
	"H5_VERS_MINOR": "hdf5.h", "H5_HAVE_PARALLEL": "hdf5.h", "CUBLAS_VERSION": "cublas", "CUBLAS_VER_MAJOR": "cublas",
	"CUSPARSE_VERSION": "cusparse", "CUSPARSE_VER_MAJOR": "cusparse", "CUSOLVER_VERSION": "cusolver",
	"NCCL_VERSION_CODE": "nccl.h", "NCCL_MAJOR": "nccl.h", "NCCL_MINOR": "nccl.h", "THRUST_VERSION": "thrust/",
	"BOOST_VERSION": "boost/", "_POSIX_VERSION": "unistd.h", "_POSIX_TIMERS": "unistd.h", "_POSIX_THREADS": "unistd.h",
}

func isHostOnly(header string) bool {
	return hostOnly.MatchString(header) && !deviceThrust.MatchString(header) ||
		standardHeaders()[header] == "#include <gpuyard-host>\n"
}

// These headers define nvcc's macros, hide them from the toolkit's headers, and bring them back.
const nvccMacros, hideMacros, showMacros = "gpuyard-nvcc-macros", "gpuyard-hide-macros", "gpuyard-show-macros"

var processorMacros = map[string]string{
	"amd64": "#define __x86_64__ 1\n#define __x86_64 1\n#define __amd64__ 1\n",
	"arm64": "#define __aarch64__ 1\n",
}

var definition = regexp.MustCompile(`^#define (\w+)`)

// macroSwitches gives the texts of hideMacros and showMacros. They leave alone a macro that the source sets itself,
// since NVRTC has no way to save a macro's value.
func (u *Unit) macroSwitches() (hide, show string) {
	for line := range strings.Lines(standardHeaders()[nvccMacros]) {
		match := definition.FindStringSubmatch(line)
		if match != nil && (u.macros[match[1]] != nil || u.undefined[match[1]]) {
			continue
		}
		if show += line; match != nil {
			hide += "#undef " + match[1] + "\n"
		} else {
			hide += line
		}
	}
	// The source's cuda::std::int64_t expands to one of these names.
	return hide, hide + show + `#if defined(_CUDA_STD_CSTDINT) || defined(_CUDA_CSTDINT)
namespace cuda { namespace std { using ::gpuyard_long; using ::gpuyard_ulong; } }
#endif
`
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
	headers[nvccMacros] += processorMacros[runtime.GOARCH]
	return headers
})

// Headers gives the standard headers by name, but for those whose names the source uses for headers of its own.
func (u *Unit) Headers() map[string]string {
	headers := maps.Clone(standardHeaders())
	for _, f := range u.files {
		for _, in := range f.includes {
			if in.file > 0 {
				delete(headers, in.name)
			}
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
