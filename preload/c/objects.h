// Reading and changing the tables by which the dynamic linker has bound a loaded file.
#pragma once
#include <link.h>
#include <stdbool.h>

struct relocations {
	const ElfW(Rela) *first;
	size_t count;
};

// An object is a program or a library in memory. It is valid within the callback of dl_iterate_phdr that gave its file.
struct object {
	const struct dl_phdr_info *file;
	uintptr_t base; // is added to the addresses in its tables
	ElfW(Sym) *symbols;
	const char *names;
	const uint32_t *hash, *gnu_hash; // it has either or both
	struct relocations data, calls;
};

struct object object_read(const struct dl_phdr_info *file);
// object_symbol gives the entry by which an object exports a name, or null.
ElfW(Sym) *object_symbol(const struct object *object, const char *name);
// object_overwrite changes a word of an object, even one that is read-only. If it fails it sets errno.
bool object_overwrite(const struct object *object, void *word, uintptr_t value);
