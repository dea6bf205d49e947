// The client's cases on stream captures.

// In each mode it allocates a size that is kept, and frees, during a capture. Afterwards it is served again.
static void capture_case(void) {
	pair(1000);
	for (int mode = 0; mode < 3; mode++) {
		for (int freeing = 0; freeing < 2; freeing++) {
			CUdeviceptr start = freeing ? allocate(2000) : 0;
			CUgraph graph;
			CHECK(cuStreamBeginCapture_v2(stream, mode));
			SHOW(freeing ? cuMemFree_v2(start) : cuMemAlloc_v2(&start, 1000));
			SHOW(cuStreamEndCapture(stream, &graph));
		}
	}
	pair(1000);
}

// A capture can end without cuStreamEndCapture, in the ways below.

static void stream_gone_case(void) {
	for (int mode = 0; mode < 3; mode++) {
		CHECK(cuStreamBeginCapture_v2(stream, mode));
		SHOW(cuStreamBeginCapture_v2(stream, mode));
		SHOW(cuStreamDestroy_v2(stream));
		CHECK(cuStreamCreate(&stream, 1));
		pair(1000);
	}
}

static void context_gone_case(void) {
	CHECK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	SHOW(cuDevicePrimaryCtxReset_v2(0));
	open_device(0);
	linked_case();
}

static void *capture_own_stream(void *unused) {
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuStreamBeginCapture_v2_ptsz(NULL, CU_STREAM_CAPTURE_MODE_RELAXED));
	return unused;
}

static void thread_gone_case(void) {
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, capture_own_stream, NULL));
	CHECK(pthread_join(thread, NULL));
	linked_case();
}

// It does not end with a stream that only joined it, nor with one that has no part in it.
static void joined_gone_case(void) {
	CUstream joined, apart;
	CUevent begun;
	CUgraph graph;
	CHECK(cuStreamCreate(&joined, 1));
	CHECK(cuStreamCreate(&apart, 1));
	CHECK(cuEventCreate(&begun, 2));
	pair(1000);
	CHECK(cuStreamBeginCapture_v2(stream, 0));
	CHECK(cuEventRecord(begun, stream));
	CHECK(cuStreamWaitEvent(joined, begun, 0));
	SHOW(cuStreamDestroy_v2(apart));
	SHOW(cuStreamDestroy_v2(joined));
	SHOW(cuMemAlloc_v2(&(CUdeviceptr){0}, 1000));
	SHOW(cuStreamEndCapture(stream, &graph));
	pair(1000);
}

static void endless_case(void) {
	CHECK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	linked_case();
}
