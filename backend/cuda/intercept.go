//go:build cgo && linux

package cuda

/*
#cgo noescape end_interception
#cgo nocallback end_interception
#include "call.h"

static int can_intercept(void) { return gpuyard_cuda.cuGraphNodeGetDependencies_v2 != NULL; }

// This mode forbids other threads only a wait for the stream or for the whole device. It also forbids the library to free
// memory, which counts on waiting for launches that are only captured. Either spoils the capture.
static result begin_interception(uintptr_t stream) {
	result r = {0};
	(void)TRY(cuStreamBeginCapture_v2, (CUstream)stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
	return r;
}

enum { MOST_LAUNCHES = 64 };

typedef struct {
	int count; // -1 if the graph is more than a chain of launches
	uintptr_t nodes[MOST_LAUNCHES];
	uint64_t kinds[MOST_LAUNCHES];
} launches;

// kind_of tells launches apart by all that an update cannot change. It is 0 for any node but a launch that follows the
// previous one alone, or nothing if that is NULL.
static uint64_t kind_of(CUgraphNode node, CUgraphNode previous) {
	result r = {0};
	CUgraphNodeType type;
	CUgraphNode follows[2] = {0};
	size_t count = 2;
	CUDA_KERNEL_NODE_PARAMS p = {0};
	CUkernelNodeAttrValue cooperative = {0}, cluster = {0};
	if (!TRY(cuGraphNodeGetType, node, &type) || type != CU_GRAPH_NODE_TYPE_KERNEL ||
	    !TRY(cuGraphNodeGetDependencies_v2, node, follows, NULL, &count) || count > 1 || follows[0] != previous ||
	    !TRY(cuGraphKernelNodeGetParams_v2, node, &p) ||
	    !TRY(cuGraphKernelNodeGetAttribute, node, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &cooperative) ||
	    !TRY(cuGraphKernelNodeGetAttribute, node, CU_KERNEL_NODE_ATTRIBUTE_CLUSTER_DIMENSION, &cluster) ||
	    cooperative.cooperative || !p.func)
		return 0;
	// No address uses the top 15 bits, and a cluster has at most 16 groups.
	const unsigned *size = (const unsigned *)&cluster;
	return (uintptr_t)p.func | (uint64_t)(size[0] | size[1] << 5 | size[2] << 10) << 49;
}

static result discard(result r) {
	ALWAYS(cuGraphDestroy, (CUgraph)r.value);
	return r.value = 0, r;
}

static int driver_knows(int type, const void *host, CUdeviceptr device) {
	unsigned found;
	const CUdeviceptr address = type == CU_MEMORYTYPE_HOST ? (CUdeviceptr)host : device;
	return type == CU_MEMORYTYPE_ARRAY ||
	       gpuyard_cuda.cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == 0;
}

// can_run_later is false of a copy to or from pageable memory, which the library may use again once its call returns.
static int can_run_later(CUgraphNode node) {
	result r = {0};
	CUgraphNodeType type;
	CUDA_MEMCPY3D p = {0};
	if (!TRY(cuGraphNodeGetType, node, &type)) return 0;
	return type != CU_GRAPH_NODE_TYPE_MEMCPY ||
	       (TRY(cuGraphMemcpyNodeGetParams, node, &p) && driver_knows(p.srcMemoryType, p.srcHost, p.srcDevice) &&
	        driver_knows(p.dstMemoryType, p.dstHost, p.dstDevice));
}

static int all_can_run_later(CUgraph graph) {
	result r = {0};
	size_t count = 0;
	CUgraphNode *nodes = TRY(cuGraphGetNodes, graph, NULL, &count) ? calloc(count, sizeof *nodes) : NULL;
	int can = nodes && TRY(cuGraphGetNodes, graph, nodes, &count);
	for (size_t i = 0; can && i < count; i++) can = can_run_later(nodes[i]);
	free(nodes);
	return can;
}

static result end_interception(uintptr_t context, uintptr_t stream, launches *found) {
	VISIT(context);
	CUgraphNode nodes[MOST_LAUNCHES + 1];
	size_t count = MOST_LAUNCHES + 1, chained = 0;
	found->count = -1;
	if (!ALWAYS(cuStreamEndCapture, (CUstream)stream, (CUgraph *)&r.value)) return r.value = 0, r;
	if (!TRY(cuGraphGetNodes, (CUgraph)r.value, nodes, &count)) return discard(r);
	for (; chained < count && chained < MOST_LAUNCHES; chained++) {
		found->nodes[chained] = (uintptr_t)nodes[chained];
		if (!(found->kinds[chained] = kind_of(nodes[chained], chained ? nodes[chained - 1] : NULL))) break;
	}
	if (chained == count) found->count = count;
	return chained == count || all_can_run_later((CUgraph)r.value) ? r : discard(r);
}

static result place_foreign(command c, uintptr_t node, int clustered) {
	VISIT(c.context);
	CUDA_KERNEL_NODE_PARAMS p = {0};
	CUkernelNodeAttrValue cluster;
	if (TRY(cuGraphKernelNodeGetParams_v2, (CUgraphNode)node, &p) && PLACE_NODE(c.nodes, Kernel, &p) && clustered &&
	    TRY(cuGraphKernelNodeGetAttribute, (CUgraphNode)node, CU_KERNEL_NODE_ATTRIBUTE_CLUSTER_DIMENSION, &cluster))
		(void)TRY(cuGraphKernelNodeSetAttribute, (CUgraphNode)((node_chain *)c.nodes)->last,
		          CU_KERNEL_NODE_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
	return r;
}

// The driver keeps an executable graph that is destroyed until its launch has run.
static result run_foreign(command c, uintptr_t graph) {
	RELAX;
	BEGIN(c);
	CUgraphExec executable = NULL;
	(void)(TRY(cuGraphInstantiateWithFlags, &executable, (CUgraph)graph, 0) && TRY(cuGraphLaunch, executable, stream));
	END(c);
	if (executable) ALWAYS(cuGraphExecDestroy, executable);
	return r;
}

static result release_foreign(uintptr_t context, uintptr_t graph) {
	ENTER(context);
	(void)TRY(cuGraphDestroy, (CUgraph)graph);
	return r;
}
*/
import "C"

import (
	"cmp"

	"github.com/gpuyard/gpuyard/backend"
)

// clusterShift is where a launch's kind has the size of its clusters.
const clusterShift = 49

func canIntercept() bool { return C.can_intercept() != 0 }

// Intercept captures the queue's own stream, since a library may have been given that once and for all.
func (q *queue) Intercept(f func(backend.Native) error, into *backend.Intercepted) error {
	*into = backend.Intercepted{}
	return q.Do(func(n backend.Native) (err error) {
		if err := checkCommand(C.begin_interception(q.stream)); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, q.endInterception(into)) }()
		return f(n)
	})
}

func (q *queue) endInterception(into *backend.Intercepted) error {
	var found C.launches
	r := C.end_interception(q.context.handle, q.stream, &found)
	if into.Work = backend.ForeignWork(r.value); found.count < 0 {
		return checkCommand(r)
	}
	if q.foreign == nil {
		q.foreign = make([]backend.ForeignLaunch, C.MOST_LAUNCHES)
	}
	into.Launches = q.foreign[:found.count]
	for i := range into.Launches {
		into.Launches[i] = backend.ForeignLaunch{Handle: uintptr(found.nodes[i]), Kind: uint64(found.kinds[i])}
	}
	return nil
}

// launchForeign is only for a queue that has a graph in place of a stream.
func (q *queue) launchForeign(l backend.ForeignLaunch) error {
	return checkCommand(C.place_foreign(q.next(), C.uintptr_t(l.Handle), C.int(l.Kind>>clusterShift)))
}

func (q *queue) RunForeign(w backend.ForeignWork) error {
	return checkCommand(C.run_foreign(q.next(), C.uintptr_t(w)))
}

func (c *context) ReleaseForeign(w backend.ForeignWork) error {
	return check(C.release_foreign(c.handle, C.uintptr_t(w)))
}
