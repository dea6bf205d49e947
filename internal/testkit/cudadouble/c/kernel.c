// Modules and launches. No code is run: the kernels of package backendtest are written again here, and found by name.

#include <elf.h>

#define WORD(i) ((uint32_t)o->arguments[i][0])
#define BUFFER(type, name, i, count) \
	type *name = (type *)o->arguments[i][0]; \
	REQUIRE((count) == 0 || reach(s->object.device, (uintptr_t)name, (count) * sizeof(type)), ILLEGAL_ADDRESS)

static size_t items(const op *o, int dimension) { return (size_t)o->groups[dimension] * o->group[dimension]; }

static int run_add(stream *s, const op *o) {
	const size_t n = WORD(3) < items(o, 0) ? WORD(3) : items(o, 0);
	BUFFER(uint32_t, out, 0, n);
	BUFFER(uint32_t, in, 1, n);
	for (size_t i = 0; i < n; i++) out[i] = in[i] + WORD(2);
	return OK;
}

static int run_echo(stream *s, const op *o) {
	BUFFER(uint64_t, out, 0, 7);
	for (int i = 0; i < 3; i++) out[i] = o->arguments[1 + i][0];
	out[3] = WORD(4), out[4] = o->arguments[4][0] >> 32, out[5] = o->arguments[4][1], out[6] = o->arguments[5][0] != 0;
	return OK;
}

static int run_locate(stream *s, const op *o) {
	BUFFER(uint32_t, out, 0, items(o, 0) * items(o, 1) * items(o, 2));
	for (size_t z = 0; z < items(o, 2); z++)
		for (size_t y = 0; y < items(o, 1); y++)
			for (size_t x = 0; x < items(o, 0); x++) *out++ += 1 + x + (y << 10) + (z << 20);
	return OK;
}

static int run_scratch(stream *s, const op *o) {
	static uint32_t shared[SHARED_OPT_IN / 4];
	const size_t group = o->group[0];
	BUFFER(uint32_t, out, 0, items(o, 0));
	for (int i = 1; i <= 2; i++) REQUIRE(WORD(i) % 32 == 0 && WORD(i) + 4 * group <= o->shared, ILLEGAL_ADDRESS);
	uint32_t *a = shared + WORD(1) / 4, *b = shared + WORD(2) / 4;
	for (size_t base = 0; base < items(o, 0); base += group) {
		for (size_t i = 0; i < group; i++) a[i] = 2 * (base + i), b[i] = 5 * (base + i);
		for (size_t i = 0; i < group; i++) out[base + i] = a[i] + b[i];
	}
	return OK;
}

static int run_churn(stream *s, const op *o) {
	BUFFER(uint32_t, out, 0, 1);
	uint32_t x = 1;
	for (uint32_t i = 0; i < WORD(1); i++) x = (x ^ (x >> 15)) * 1664525u + 1013904223u;
	*out = x;
	return OK;
}

static int run_nothing(stream *s, const op *o) { return (void)s, (void)o, OK; }

#include "builtin.c"
#include "particles.c"

static const struct kernel {
	const char *name;
	int (*run)(stream *, const op *);
	size_t sizes[MAX_ARGUMENTS + 1]; // of the parameters, up to a 0
	const char *sign;                // if it is set, what the source must also say
} kernels[] = {
	{"add", run_add, {8, 8, 4, 4}},      {"echo", run_echo, {8, 1, 8, 2, 12, 8}}, {"locate", run_locate, {8}},
	{"scratch", run_scratch, {8, 4, 4}}, {"churn", run_churn, {8, 4}},            BUILTIN_KERNELS,
	PARTICLE_KERNELS,                    {NULL, run_nothing, {0}},
};

typedef struct function {
	object object;
	const struct kernel *kernel;
	int shared_limit;
	struct function *next;
} function;

typedef struct {
	object object;
	char *text;
	function *functions;
	struct symbol {
		char *name;
		size_t size;
		uintptr_t address; // of a variable; 0 for a kernel
	} *symbols; // of a real cubin
	size_t count;
} module;

static int read_symbols(module *m, const char *image, device *here) {
	const Elf64_Ehdr *header = (const void *)image;
	const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
	for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
		if (s->sh_type != SHT_SYMTAB) continue;
		const Elf64_Sym *all = (const void *)(image + s->sh_offset);
		m->symbols = calloc(s->sh_size / sizeof *all, sizeof *m->symbols);
		for (const Elf64_Sym *from = all; from < all + s->sh_size / sizeof *all; from++) {
			if (from->st_size == 0) continue;
			struct symbol *to = &m->symbols[m->count++];
			to->name = strdup(image + sections[s->sh_link].sh_offset + from->st_name), to->size = from->st_size;
			if (ELF64_ST_TYPE(from->st_info) != STT_FUNC)
				PASS(allocate(&to->address, (region){.size = to->size, .kind = PLAIN, .owner = here}));
		}
	}
	return OK;
}

static const struct symbol *find_symbol(const module *m, const char *name, int variable) {
	for (size_t i = 0; i < m->count; i++)
		if (!strcmp(m->symbols[i].name, name) && !m->symbols[i].address == !variable) return &m->symbols[i];
	return NULL;
}

// An image is a real cubin, or text: PTX, or what the double of NVRTC calls a cubin. PTX 9 came with CUDA 13.
EXPORT int cuModuleLoadDataEx(module **m, const char *image, unsigned count, const int *names, void **values) {
	CONTEXT;
	const char *ptx = strstr(image, ".version ");
	const int real = !strncmp(image, ELFMAG, SELFMAG);
	if (!ptx && !real && strncmp(image, "cudadouble cubin", 16)) {
		char *log = NULL;
		size_t size = 0;
		for (unsigned i = 0; i < count; i++) {
			if (names[i] == 5) log = values[i];
			if (names[i] == 6) size = (size_t)values[i];
		}
		if (log) snprintf(log, size, "the double cannot read this image");
		return INVALID_IMAGE;
	}
	REQUIRE(!ptx || atoi(ptx + 9) + 4 <= options.version / 1000, PTX_TOO_NEW);
	*m = create(MODULE, here, sizeof **m);
	(*m)->text = strdup(image);
	return real ? read_symbols(*m, image, here) : OK;
}

EXPORT int cuModuleUnload(module *m) {
	RELEASE;
	UNSAFE;
	OWN(m, MODULE);
	for (function *f = m->functions; f; f = f->next) destroy(f);
	for (size_t i = 0; i < m->count; i++) {
		if (m->symbols[i].address) deallocate(here, m->symbols[i].address, PLAIN), here->used += m->symbols[i].size;
		free(m->symbols[i].name);
	}
	free(m->symbols), free(m->text);
	return destroy(m);
}

static int declares(const char *text, const char *name) {
	for (const char *at = text; *at && (at = strstr(at + 1, name));)
		if (strchr(" \t\n", at[-1]) && at[strlen(name)] == '(') return 1;
	return 0;
}

EXPORT int cuModuleGetFunction(function **f, module *m, const char *name) {
	CONTEXT;
	OWN(m, MODULE);
	REQUIRE(declares(m->text, name) || find_symbol(m, name, 0), NOT_FOUND);
	const struct kernel *k = kernels;
	while (k->name && (strcmp(k->name, name) || (k->sign && !strstr(m->text, k->sign)))) k++;
	for (*f = m->functions; *f; *f = (*f)->next)
		if ((*f)->kernel == k) return OK;
	*f = create(FUNCTION, here, sizeof **f);
	(*f)->kernel = k, (*f)->shared_limit = SHARED, (*f)->next = m->functions;
	m->functions = *f;
	return OK;
}

EXPORT int cuFuncLoad(function *f) { CONTEXT; OWN(f, FUNCTION); return OK; }

EXPORT int cuFuncGetAttribute(int *value, int attribute, function *f) {
	CONTEXT;
	OWN(f, FUNCTION);
	REQUIRE(attribute == 0 || attribute == 1 || attribute == 8, INVALID_VALUE);
	*value = attribute == 0 ? 1024 : attribute == 8 ? f->shared_limit : 0;
	return OK;
}

EXPORT int cuFuncSetAttribute(function *f, int attribute, int value) {
	CONTEXT;
	OWN(f, FUNCTION);
	REQUIRE(attribute == 8 && value >= 0 && value <= SHARED_OPT_IN, INVALID_VALUE);
	f->shared_limit = value;
	return OK;
}

EXPORT int cuFuncGetParamInfo(function *f, size_t index, size_t *offset, size_t *size) {
	CONTEXT;
	OWN(f, FUNCTION);
	REQUIRE(f->kernel->name, NOT_SUPPORTED);
	*offset = *size = 0;
	for (size_t i = 0; i <= index; i++) {
		const size_t next = f->kernel->sizes[i], alignment = next & -next;
		REQUIRE(next, INVALID_VALUE);
		*offset = (*offset + *size + alignment - 1) & -alignment, *size = next;
	}
	return OK;
}

typedef struct {
	function *f;
	unsigned groups[3], group[3], shared;
	void **parameters, **extra;
} launch;

static void *place_of(op *launch, int i) {
	const function *f = launch->handle;
	return f->kernel->sizes[i] > sizeof launch->arguments[i] ? launch->large : launch->arguments[i];
}

static int as_launch(device *here, op *o, launch l) {
	OWN(l.f, FUNCTION);
	const unsigned *g = l.groups, x = l.group[0], y = l.group[1], z = l.group[2];
	REQUIRE(g[0] && g[1] && g[2] && g[0] <= INT32_MAX && g[1] <= 65535 && g[2] <= 65535, INVALID_VALUE);
	REQUIRE(x && y && z && x <= 1024 && y <= 1024 && z <= 64 && x * y * z <= 1024, INVALID_VALUE);
	REQUIRE(l.shared <= (unsigned)l.f->shared_limit && !l.extra, INVALID_VALUE);
	const struct kernel *k = l.f->kernel;
	*o = (op){.run = k->run, .work = 1, .groups = {g[0], g[1], g[2]}, .group = {x, y, z}, .shared = l.shared};
	o->handle = l.f;
	for (int i = 0; k->sizes[i]; i++) memcpy(place_of(o, i), l.parameters[i], k->sizes[i]);
	return OK;
}

EXPORT int cuLaunchKernel(function *f, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z,
                          unsigned shared, stream *s, void **parameters, void **extra) {
	CONTEXT;
	OWN(s, STREAM);
	op o;
	PASS(as_launch(here, &o, (launch){f, {gx, gy, gz}, {x, y, z}, shared, parameters, extra}));
	return submit(s, o);
}

// A multiprocessor holds 2048 items, and the shared memory that one group can opt in to.
static size_t resident(size_t items, size_t shared) {
	return 2048 / items * shared > SHARED_OPT_IN ? SHARED_OPT_IN / shared : 2048 / items;
}

EXPORT int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *groups, function *f, int items, size_t shared) {
	CONTEXT;
	OWN(f, FUNCTION);
	REQUIRE(items > 0, INVALID_VALUE);
	*groups = shared > (size_t)f->shared_limit ? 0 : resident(items, shared);
	return OK;
}

static int check_cooperative(const op *o) {
	const size_t most = UNITS * resident(o->group[0] * o->group[1] * o->group[2], o->shared);
	return (size_t)o->groups[0] * o->groups[1] * o->groups[2] <= most ? OK : TOO_MANY_GROUPS;
}

EXPORT int cuLaunchCooperativeKernel(function *f, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y,
                                     unsigned z, unsigned shared, stream *s, void **parameters) {
	CONTEXT;
	OWN(s, STREAM);
	op o;
	PASS(as_launch(here, &o, (launch){f, {gx, gy, gz}, {x, y, z}, shared, parameters}));
	PASS(check_cooperative(&o));
	return submit(s, o);
}

EXPORT int cuModuleGetGlobal_v2(uintptr_t *address, size_t *size, module *m, const char *name) {
	CONTEXT;
	OWN(m, MODULE);
	const struct symbol *found = find_symbol(m, name, 1);
	REQUIRE(found, NOT_FOUND);
	return *address = found->address, *size = found->size, OK;
}

// A real NVRTC asks the driver for private functions, to cache with, and does without them.
EXPORT int cuGetExportTable(const void **table, const void *id) { return (void)table, (void)id, NOT_SUPPORTED; }
