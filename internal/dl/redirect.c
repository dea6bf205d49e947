//go:build cgo && unix

// A library calls the C library through a table of addresses, which the loader fills in. Rewriting an entry redirects
// that library's calls alone, and unlike a symbol of the same name it works however our own code was loaded.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "signals.h"

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__) || defined(__powerpc64__))
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

static int list_library(struct dl_phdr_info *info, size_t size, void *list) {
	if (info->dlpi_name[0]) fwrite(info->dlpi_name, strlen(info->dlpi_name) + 1, 1, list);
	return 0;
}

char *dl_libraries(void) {
	char *names;
	size_t size;
	FILE *list = open_memstream(&names, &size);
	if (!list) abort(); // as Go does when C has no memory
	dl_iterate_phdr(list_library, list);
	fclose(list);
	return names;
}

// set_entry writes to the table, part of which the loader makes read-only once it has filled it in.
static void set_entry(const struct dl_phdr_info *info, void **entry, void *function) {
	const uintptr_t size = sysconf(_SC_PAGESIZE), page = (uintptr_t)entry & -size;
	int sealed = 0;
	for (const Elf64_Phdr *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
		const uintptr_t start = info->dlpi_addr + p->p_vaddr, end = start + p->p_memsz;
		if (p->p_type == PT_GNU_RELRO && page >= (start & -size) && page < (end & -size)) sealed = 1;
		if (p->p_type == PT_LOAD && !(p->p_flags & PF_W) && (uintptr_t)entry >= start && (uintptr_t)entry < end) return;
	}
	if (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return;
	__atomic_store_n(entry, function, __ATOMIC_RELEASE);
	if (sealed) mprotect((void *)page, size, PROT_READ);
}

typedef struct {
	const struct link_map *map;
	const dl_redirection *list;
} request;

// The loader lets one thread at a time run this, so no two unseal a page at once.
static int redirect_library(struct dl_phdr_info *info, size_t size, void *data) {
	const request *r = data;
	if (info->dlpi_addr != r->map->l_addr || strcmp(info->dlpi_name, r->map->l_name)) return 0;
	uintptr_t tags[DT_NUM] = {0};
	for (const Elf64_Dyn *d = r->map->l_ld; d->d_tag != DT_NULL; d++)
		if (d->d_tag < DT_NUM) tags[d->d_tag] = d->d_un.d_val;
// Some loaders have added the library's address to these, and some have not.
#define TABLE(tag) ((void *)(tags[tag] < info->dlpi_addr ? tags[tag] + info->dlpi_addr : tags[tag]))
	const Elf64_Sym *symbols = TABLE(DT_SYMTAB);
	const char *names = TABLE(DT_STRTAB);
	const Elf64_Rela *tables[] = {TABLE(DT_JMPREL), TABLE(DT_RELA)};
	const size_t lengths[] = {tags[DT_PLTRELSZ] / sizeof(Elf64_Rela), tags[DT_RELASZ] / sizeof(Elf64_Rela)};
	for (int t = 0; t < 2; t++)
		for (const Elf64_Rela *use = tables[t]; use < tables[t] + lengths[t]; use++) {
			const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(use->r_info)];
			if (symbol == symbols || symbol->st_shndx != SHN_UNDEF) continue;
			for (const dl_redirection *to = r->list; to->name; to++)
				if (!strcmp(names + symbol->st_name, to->name))
					set_entry(info, (void **)(info->dlpi_addr + use->r_offset), to->function);
		}
	return 1;
}

void dl_redirect(const char *library, const dl_redirection *list) {
	// This waits for a thread that is still loading the library, and filling in its table.
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	request r = {.list = list};
	if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &r.map) == 0) dl_iterate_phdr(redirect_library, &r);
}

#else

char *dl_libraries(void) { return strdup(""); }
void dl_redirect(const char *library, const dl_redirection *list) {}

#endif
