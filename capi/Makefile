# make -C capi install [PREFIX=folder] builds libgpuyard.so, and installs it with its headers, its Fortran module, and
# its files for pkg-config and CMake. It also installs the library of devctl run.
PREFIX ?= $(HOME)/.local
export PREFIX DESTDIR

# The number changes only if a program would have to be rebuilt.
SONAME = libgpuyard.so.1

# Go writes a header of its own beside the library, so it builds in a folder that is thrown away.
install:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	CGO_ENABLED=1 go build -buildmode=c-shared -ldflags '$(GO_LDFLAGS) -extldflags=-Wl,-soname,$(SONAME)' \
		-o "$$work/$(SONAME)" . && \
	install -D -t "$$DESTDIR$$PREFIX/lib" "$$work/$(SONAME)"
	ln -sf $(SONAME) "$$DESTDIR$$PREFIX/lib/libgpuyard.so"
	install -D -m 644 -t "$$DESTDIR$$PREFIX/include" gpuyard.h gpuyard.hpp fortran/gpuyard.f90
	install -D -m 644 -t "$$DESTDIR$$PREFIX/lib/cmake/gpuyard" gpuyardConfig.cmake gpuyardConfigVersion.cmake
	install -D -m 644 -t "$$DESTDIR$$PREFIX/lib/pkgconfig" gpuyard.pc
	$(MAKE) -C ../preload install PREFIX="$$(realpath -ms "$$PREFIX")"

.PHONY: install
