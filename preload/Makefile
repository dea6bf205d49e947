# make -C preload install [PREFIX=folder] builds and installs the library that `devctl run` preloads.
PREFIX ?= $(HOME)/.local
export PREFIX DESTDIR

# These follow the user's flags, since reach.c needs tail calls and the hooks must not be exported.
NEEDED = -std=gnu11 -D_GNU_SOURCE -O2 -foptimize-sibling-calls -fPIC -fvisibility=hidden -shared -pthread \
	-Wl,-Bsymbolic -Wl,-z,defs

install:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(CC) $(CFLAGS) $(NEEDED) $(LDFLAGS) -o "$$work/libgpuyard-run.so" c/*.c -ldl -lrt && \
	install -D -t "$$DESTDIR$$PREFIX/lib" "$$work/libgpuyard-run.so"

.PHONY: install
