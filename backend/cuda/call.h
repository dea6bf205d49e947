// How the C half of a method calls the driver. Handles cross to Go as integers, which cgo need not check.
#include <stdlib.h>

#include "symbols.h"
#include "types.h"

// Each entry is set once, before its first use.
#define POINTER(name, ...) int (*name)(__VA_ARGS__);
extern struct symbols {
	DRIVER_SYMBOLS(POINTER) NEWER_SYMBOLS(POINTER) COMPILER_SYMBOLS(POINTER)
} gpuyard_cuda;

// result is the first failure of a method, or else what it made.
typedef struct {
	int code;
	const char *call;
	uintptr_t value;
} result;

static inline int note(result *r, int code, const char *call) {
	if (code != 0 && r->code == 0) r->code = code, r->call = call;
	return code == 0;
}

// These call a function, note its failure in the local result r, and are true on success. TRY calls nothing once r
// has failed; ALWAYS is for cleaning up.
#define ALWAYS(name, ...) note(&r, gpuyard_cuda.name(__VA_ARGS__), #name)
#define TRY(name, ...) (r.code == 0 && ALWAYS(name, __VA_ARGS__))

// visit is a thread's stay in a context. Swapping the top of its stack is quicker than pushing and popping.
typedef struct {
	int entered, swapped;
	CUcontext previous;
} visit;

static inline visit enter(result *r, CUcontext context) {
	visit v = {0};
	v.entered = note(r, gpuyard_cuda.cuCtxGetCurrent(&v.previous), "cuCtxGetCurrent");
	if (v.entered && v.previous != context)
		v.entered = v.swapped = note(r, gpuyard_cuda.cuCtxSetCurrent(context), "cuCtxSetCurrent");
	return v;
}

static inline void leave(const visit *v) {
	if (v->swapped) gpuyard_cuda.cuCtxSetCurrent(v->previous);
}

// While another library captures a stream, CUDA forbids every thread calls such as a poll or an allocation, and one
// such call spoils the capture. A thread in relaxed mode is excused. relax gives the mode to go back to.
static inline CUstreamCaptureMode relax(void) {
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	gpuyard_cuda.cuThreadExchangeStreamCaptureMode(&mode); // if the driver is broken, the next call says so
	return mode;
}

static inline void restore_mode(CUstreamCaptureMode *mode) { gpuyard_cuda.cuThreadExchangeStreamCaptureMode(mode); }

// These last until the function returns, by whichever path. VISIT declares r and makes the context current. Everything
// but a command starts with ENTER.
#define RELAX __attribute__((cleanup(restore_mode))) CUstreamCaptureMode previous_mode = relax()
#define VISIT(context) \
	result r = {0}; \
	__attribute__((cleanup(leave))) const visit stay = enter(&r, (CUcontext)(context))
#define ENTER(context) RELAX; VISIT(context)

typedef struct {
	CUevent start, end;
	int end_only; // start was not recorded
} timer;

// node_chain adds a command to a graph. A command may take several nodes, each of which follows the one before. If
// executable is set, the command instead replaces what that runs for the node last.
typedef struct {
	uintptr_t graph, executable, last;
	const uintptr_t *after; // the nodes that the next one follows
	size_t count;
} node_chain;

// PLACE_NODE is TRY for the functions that add and replace one kind of node. It is true if it has added one.
#define PLACE_NODE(chain, kind, ...) ({ \
	node_chain *n = (node_chain *)(chain); \
	CUgraphNode added = NULL; \
	if (n->executable) \
		(void)TRY(cuGraphExec##kind##NodeSetParams, (CUgraphExec)n->executable, (CUgraphNode)n->last, __VA_ARGS__); \
	else if (TRY(cuGraphAdd##kind##Node, &added, (CUgraph)n->graph, (const CUgraphNode *)n->after, n->count, \
	             __VA_ARGS__)) \
		n->last = (uintptr_t)added, n->after = &n->last, n->count = 1; \
	r.code == 0 && added; \
})

// command is where a command goes, and what times it; timer may be 0.
typedef struct {
	uintptr_t context, stream, timer;
	int end_only;
	uintptr_t nodes; // if it is not 0, the command goes into this node_chain, and there is no stream
} command;

static inline result add_launch(result r, uintptr_t chain, CUfunction f, const unsigned *groups, const unsigned *group,
                                unsigned shared, void **parameters, int cooperative) {
	const CUDA_KERNEL_NODE_PARAMS p = {
		f, groups[0], groups[1], groups[2], group[0], group[1], group[2], shared, parameters,
	};
	if (PLACE_NODE(chain, Kernel, &p) && cooperative)
		(void)TRY(cuGraphKernelNodeSetAttribute, (CUgraphNode)((node_chain *)chain)->last,
		          CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &(CUkernelNodeAttrValue){.cooperative = 1});
	return r;
}

// BEGIN and END go round the driver calls of a command. No capture of another stream forbids those, so they are spared
// the change of mode. BEGIN also declares stream. END records even after a refusal, so that the timer's two events
// always belong together.
#define BEGIN(c) \
	VISIT((c).context); \
	const CUstream stream = (CUstream)(c).stream; \
	const int timed = (c).timer && r.code == 0 && \
	                  ((((timer *)(c).timer)->end_only = (c).end_only) || \
	                   TRY(cuEventRecord, ((timer *)(c).timer)->start, stream))
#define END(c) (void)(timed && ALWAYS(cuEventRecord, ((timer *)(c).timer)->end, stream))

// page_properties describes plain memory on a device.
static inline CUmemAllocationProp page_properties(CUdevice device) {
	return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	                             .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}
