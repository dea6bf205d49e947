#include "objects.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const ElfW(Phdr) *segment_of_type(const struct dl_phdr_info *file, ElfW(Word) type) {
	for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
		if (segment->p_type == type) return segment;
	return NULL;
}

struct object object_read(const struct dl_phdr_info *file) {
	struct object object = {.file = file, .base = file->dlpi_addr};
	const ElfW(Phdr) *dynamic = segment_of_type(file, PT_DYNAMIC);
	if (!dynamic) return object;
	for (const ElfW(Dyn) *entry = (void *)(object.base + dynamic->p_vaddr); entry->d_tag != DT_NULL; entry++) {
		// The dynamic linker has added the base already, unless these entries are read-only.
		void *table = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object.base ? object.base : 0));
		switch (entry->d_tag) {
		case DT_SYMTAB: object.symbols = table; break;
		case DT_STRTAB: object.names = table; break;
		case DT_HASH: object.hash = table; break;
		case DT_GNU_HASH: object.gnu_hash = table; break;
		case DT_RELA: object.data.first = table; break;
		case DT_RELASZ: object.data.count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
		case DT_JMPREL: object.calls.first = table; break;
		case DT_PLTRELSZ: object.calls.count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
		}
	}
	return object;
}

// Only the hash tables tell how many symbols there are. The older kind has the number. In GNU's, each bucket starts a
// chain of symbols, the last of which has its lowest bit set.
static size_t count_symbols(const struct object *object) {
	if (object->hash) return object->hash[1];
	const struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
		uintptr_t filter[];
	} *table = (const void *)object->gnu_hash;
	const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
	const uint32_t *chains = buckets + table->buckets;
	uint32_t last = 0;
	for (uint32_t i = 0; i < table->buckets; i++)
		if (buckets[i] > last) last = buckets[i];
	if (!last) return 0;
	while (!(chains[last - table->first_symbol] & 1)) last++;
	return last + 1;
}

ElfW(Sym) *object_symbol(const struct object *object, const char *name) {
	for (ElfW(Sym) *symbol = object->symbols, *end = symbol + count_symbols(object); symbol < end; symbol++)
		if (symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0) return symbol;
	return NULL;
}

static uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)getpagesize(); }

// protection_at gives what the dynamic linker has allowed at an address, which is counted from the base.
static int protection_at(const struct dl_phdr_info *file, uintptr_t address) {
	const ElfW(Phdr) *sealed = segment_of_type(file, PT_GNU_RELRO);
	if (sealed && page_of(sealed->p_vaddr) <= address && address < page_of(sealed->p_vaddr + sealed->p_memsz))
		return PROT_READ;
	int protection = PROT_READ;
	for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
			protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
	return protection;
}

bool object_overwrite(const struct object *object, void *word, uintptr_t value) {
	void *page = (void *)page_of((uintptr_t)word);
	const int protection = protection_at(object->file, (uintptr_t)word - object->base);
	if (mprotect(page, 1, protection | PROT_WRITE) != 0) return false;
	*(volatile uintptr_t *)word = value;
	return mprotect(page, 1, protection) == 0;
}
