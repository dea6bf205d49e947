// The kernels of package builtin, written again: its mover, and its sums of uint64, in which order does not matter.

enum { TILE = 4096, FAN = 8 };

#define LONG(i) ((size_t)o->arguments[i][0])
#define OPTIONAL(type, name, i, count) BUFFER(type, name, i, o->arguments[i][0] ? (count) : 0)

static int run_moves(stream *s, const op *o) {
	for (int k = 0; k < FAN; k++) {
		OPTIONAL(uint32_t, dst, 1 + 2 * k, LONG(0));
		OPTIONAL(uint32_t, src, 2 + 2 * k, LONG(0));
		if (dst) memcpy(dst, src, 4 * LONG(0));
	}
	return OK;
}

static int run_tiles(stream *s, const op *o) {
	const size_t n = LONG(3), head = WORD(4), end = n - WORD(5), tiles = (end - head + TILE - 1) / TILE;
	const size_t length = n ? head + tiles + n - end : 1;
	BUFFER(uint64_t, message, 0, length);
	BUFFER(uint64_t, a, 1, n);
	OPTIONAL(uint64_t, b, 2, n);
	memset(message, 0, 8 * length);
	for (size_t i = 0; i < n; i++)
		message[i < head ? i : i < end ? head + (i - head) / TILE : head + tiles + i - end] += a[i] * (b ? b[i] : 1);
	return OK;
}

static int run_finish(stream *s, const op *o) {
	const size_t n = LONG(1);
	size_t length = (n + TILE - 1) / TILE;
	OPTIONAL(int32_t, cut_tiles, 2, WORD(3));
	for (size_t c = 0; c < WORD(3); c++) {
		const size_t rest = n - (size_t)cut_tiles[c] * TILE;
		length += (rest < TILE ? rest : TILE) - 1;
	}
	BUFFER(uint64_t, messages, 0, length);
	uint64_t sum = 0;
	for (size_t i = 0; i < length; i++) sum += messages[i];
	for (int k = 0; k < FAN; k++) {
		OPTIONAL(uint64_t, x, 5 + k, 1);
		if (x) *x = sum;
	}
	return OK;
}

static int run_combine(stream *s, const op *o) {
	BUFFER(uint64_t, first, 2, LONG(0));
	for (int k = 1; k < FAN; k++) {
		OPTIONAL(uint64_t, x, 2 + k, LONG(0));
		for (size_t i = 0; x && i < LONG(0); i++) first[i] += x[i];
	}
	for (int k = 1; k < FAN; k++)
		if (LONG(2 + k)) memcpy((void *)LONG(2 + k), first, 8 * LONG(0));
	return OK;
}

// A translated kernel has a last parameter of its own, which tells it about the launch.
#define EIGHT 8, 8, 8, 8, 8, 8, 8, 8
#define OF_UINT64 "tiles_cl(unsigned long long *message_cl"
#define BUILTIN_KERNELS \
	{"moves_cl", run_moves, {8, EIGHT, EIGHT, 24}, "*src7_cl"}, \
	{"tiles_cl", run_tiles, {8, 8, 8, 8, 4, 4, 4, 24}, OF_UINT64}, \
	{"finish_cl", run_finish, {8, 8, 8, 4, 4, EIGHT, 24}, OF_UINT64}, \
	{"combine_cl", run_combine, {8, 4, EIGHT, 24}, "unsigned long long *x0_cl"}
