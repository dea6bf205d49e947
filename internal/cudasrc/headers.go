// Package cudasrc gets CUDA C++ as people write it through NVRTC: it supplies the standard headers, leaves out host
// code, reads C++ names, and asks the compiler about kernels' parameters. All functions are safe across goroutines.
package cudasrc

import (
	"embed"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

//go:embed headers
var headerFiles embed.FS

// standIns gives, for each of our headers, the other names that it goes by.
var standIns = map[string]string{
	"assert.h": "cassert", "float.h": "cfloat", "inttypes.h": "cinttypes", "limits.h": "climits", "math.h": "cmath",
	"stdint.h": "cstdint", "stdio.h": "cstdio", "string.h": "cstring memory.h", "time.h": "ctime",
	"stdlib.h": "cstdlib sys/types.h",
	"stddef.h": `cstddef stdbool.h cstdbool stdalign.h stdarg.h cstdarg iso646.h ciso646 new initializer_list
		ctype.h cctype errno.h cerrno fenv.h cfenv locale.h clocale signal.h csignal wchar.h cwchar malloc.h
		dirent.h dlfcn.h fcntl.h getopt.h libgen.h pthread.h sched.h strings.h unistd.h
		sys/mman.h sys/resource.h sys/stat.h sys/time.h sys/wait.h omp.h mpi.h
		cublas.h cublas_v2.h cublasLt.h cusolverDn.h cusolverSp.h cusparse.h cusparse_v2.h nccl.h nvml.h nvrtc.h
		cuda_gl_interop.h cuda_profiler_api.h nvToolsExt.h nvtx3/nvToolsExt.h`,
	"gpuyard-host": `any atomic bitset chrono condition_variable deque exception filesystem forward_list fstream
		functional future iomanip ios iosfwd iostream istream iterator list locale map memory mutex numeric optional
		ostream queue random regex set span sstream stack stdexcept string string_view system_error thread typeinfo
		unordered_map unordered_set valarray variant vector`,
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
