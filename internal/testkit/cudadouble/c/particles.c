// The kernels of package builtin that sort, select and route, written again. They are right only for elements and keys
// that are one uint32, and for few enough of them to make one tile.

static int run_scatter(stream *s, const op *o) {
	const size_t n = LONG(6);
	BUFFER(uint32_t, new_keys, 0, n);
	OPTIONAL(uint32_t, new_values, 1, n);
	BUFFER(uint32_t, keys, 2, n);
	OPTIONAL(uint32_t, values, 3, n);
	for (size_t digit = 0, next = 0; digit < 256; digit++)
		for (size_t i = 0; i < n; i++) {
			if ((keys[i] >> WORD(7) & 255) != digit) continue;
			if (new_values) new_values[next] = values ? values[i] : i;
			new_keys[next++] = keys[i];
		}
	return OK;
}

enum { MARKS = 256, MARK_BITS = 32 };

static int run_mark(stream *s, const op *o) {
	REQUIRE(LONG(3) <= MARKS * MARK_BITS, NOT_SUPPORTED);
	BUFFER(uint64_t, marks, 0, MARKS);
	BUFFER(int64_t, count, 1, 1);
	BUFFER(int32_t, flags, 2, LONG(3));
	memset(marks, 0, 8 * MARKS);
	*count = 0;
	for (size_t i = 0; i < LONG(3); i++)
		if (flags[i]) marks[i / MARK_BITS] |= 1ull << i % MARK_BITS, ++*count;
	return OK;
}

static int run_offsets(stream *s, const op *o) {
	REQUIRE(o->groups[0] == 1 && LONG(2) == 1, NOT_SUPPORTED);
	BUFFER(int64_t, count, 0, 1);
	BUFFER(int64_t, total, 1, 1);
	*total = *count, *count = 0;
	return OK;
}

static int run_pack(stream *s, const op *o) {
	BUFFER(uint64_t, marks, 2, MARKS);
	for (size_t i = 0, next = 0; i < MARKS * MARK_BITS; i++) {
		if (!(marks[i / MARK_BITS] >> i % MARK_BITS & 1)) continue;
		BUFFER(uint32_t, dst, 0, next + 1);
		BUFFER(uint32_t, src, 1, i + 1);
		dst[next++] = src[i];
	}
	return OK;
}

static int run_greatest(stream *s, const op *o) {
	REQUIRE(o->groups[0] == 1, NOT_SUPPORTED);
	BUFFER(uint32_t, result, 0, 1);
	BUFFER(uint32_t, src, 1, LONG(2));
	uint32_t most = 0;
	for (size_t i = 0; i < LONG(2); i++) most = src[i] > most ? src[i] : most;
	*result = most;
	return OK;
}

static int run_classify(stream *s, const op *o) {
	const uint64_t *starts = o->large;
	const int32_t first = WORD(2), parts = WORD(3);
	BUFFER(uint32_t, classes, 0, starts[FAN]);
	for (int k = 0; k < FAN; k++) {
		BUFFER(int32_t, to, 4 + k, starts[k + 1] - starts[k]);
		for (size_t i = 0; i < starts[k + 1] - starts[k]; i++)
			*classes++ = to[i] < 0 ? parts : to[i] >= parts ? parts + 1 : (to[i] - first + parts) % parts;
	}
	return OK;
}

static int run_bounds(stream *s, const op *o) {
	const size_t count = LONG(1);
	BUFFER(int64_t, ends, 0, count);
	BUFFER(uint32_t, classes, 2, LONG(3));
	for (size_t class = 0, i = 0; class < count; ends[class++] = i)
		while (i < LONG(3) && classes[i] <= class) i++;
	return OK;
}

static int run_deliver(stream *s, const op *o) {
	const uint64_t *dst_starts = o->large, *src_starts = dst_starts + FAN + 1, *share = src_starts + FAN + 1;
	OPTIONAL(int32_t, refused, 2, 1);
	for (int k = 0; k < FAN && !(refused && *refused); k++, share += 3) {
		const size_t n = dst_starts[k + 1] - dst_starts[k], earlier = share[0], own = share[1], ordered = share[2];
		BUFFER(uint32_t, dst, 3 + 3 * k, n);
		BUFFER(uint32_t, order, 1, ordered + own);
		BUFFER(uint32_t, inbox, 5 + 3 * k, n - own);
		for (size_t at = 0; at < n; at++) {
			if (at < earlier || at >= earlier + own) {
				dst[at] = *inbox++;
				continue;
			}
			const size_t element = order[ordered + at - earlier];
			int from = 0;
			while (element >= src_starts[from + 1]) from++;
			BUFFER(uint32_t, src, 4 + 3 * from, src_starts[from + 1] - src_starts[from]);
			dst[at] = src[element - src_starts[from]];
		}
	}
	return OK;
}

#define PARTICLE_KERNELS \
	{"scatter_cl", run_scatter, {8, 8, 8, 8, 8, 8, 8, 4, 24}, " *new_keys_cl"}, \
	{"mark_cl", run_mark, {8, 8, 8, 8, 24}, " *marks_cl"}, \
	{"offsets_cl", run_offsets, {8, 8, 8, 24}, " *totals_cl"}, \
	{"pack_cl", run_pack, {8, 8, 8, 8, 24}, " *marks_cl"}, \
	{"greatest_cl", run_greatest, {8, 8, 8, 24}, " *results_cl"}, \
	{"classify_cl", run_classify, {8, 72, 4, 4, EIGHT, 24}, "*to7_cl"}, \
	{"bounds_cl", run_bounds, {8, 8, 8, 8, 24}, "*to7_cl"}, \
	{"deliver_cl", run_deliver, {336, 8, 8, EIGHT, EIGHT, EIGHT, 24}, "*inbox7_cl"}
