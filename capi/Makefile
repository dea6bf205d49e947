# make -C capi install [PREFIX=folder] builds libgpuyard.so, and installs it with its header and pkg-config file.
# It also installs the library of devctl run.
PREFIX ?= $(HOME)/.local
export PREFIX DESTDIR

# Go writes a header of its own beside the library, so it builds in a folder that is thrown away.
install:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	CGO_ENABLED=1 go build -buildmode=c-shared -o "$$work/libgpuyard.so" . && \
	install -D -t "$$DESTDIR$$PREFIX/lib" "$$work/libgpuyard.so"
	install -D -m 644 -t "$$DESTDIR$$PREFIX/include" gpuyard.h
	install -D -m 644 -t "$$DESTDIR$$PREFIX/lib/pkgconfig" gpuyard.pc
	$(MAKE) -C ../preload install PREFIX="$$(realpath -ms "$$PREFIX")"

.PHONY: install
