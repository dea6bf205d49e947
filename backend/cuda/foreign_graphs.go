//go:build cgo && linux

package cuda

/*
#include <semaphore.h>

#include "call.h"

static sem_t some_graph_is_gone;

__attribute__((constructor)) static void prepare_semaphore(void) { sem_init(&some_graph_is_gone, 0, 0); }

// note_gone runs on a thread of the driver's, which must not be held up, and so stays out of Go.
static void note_gone(void *flag) {
	__atomic_store_n((int *)flag, 1, __ATOMIC_RELEASE);
	sem_post(&some_graph_is_gone);
}

static void await_gone(void) { sem_wait(&some_graph_is_gone); }

static int is_gone(int *flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }

// find_capture gives the graph that a stream is being captured into, or 0. A capture that is spoilt makes none.
static result find_capture(uintptr_t context, uintptr_t stream, cuuint64_t *id) {
	ENTER(context);
	CUstreamCaptureStatus status;
	CUgraph graph;
	if (TRY(cuStreamGetCaptureInfo_v2, (CUstream)stream, &status, id, &graph, NULL, NULL) &&
	    status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
		r.value = (uintptr_t)graph;
	return r;
}

// flag_when_gone gives the graph a user object, which its copies and its launches share. The value is 1 if the flag
// will be set, as it is at once if the graph refuses the object.
static result flag_when_gone(uintptr_t context, uintptr_t graph, int *flag) {
	ENTER(context);
	CUuserObject object;
	r.value = TRY(cuUserObjectCreate, &object, flag, note_gone, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
	if (r.value) {
		(void)TRY(cuGraphRetainUserObject, (CUgraph)graph, object, 1, 0);
		(void)ALWAYS(cuUserObjectRelease, object, 1);
	}
	return r;
}
*/
import "C"

import (
	"sync"
	"unsafe"
)

// foreignGraphs is the other libraries' graphs whose end somebody waits for.
var foreignGraphs = graphWatcher{graphs: map[*C.int]watchedGraph{}}

type graphWatcher struct {
	// mu guards graphs, which are found by the flags that the driver sets. A goroutine runs while there are any.
	mu     sync.Mutex
	graphs map[*C.int]watchedGraph
}

type watchedGraph struct {
	capture C.cuuint64_t  // no two in a process have the same
	gone    chan struct{} // nil if the graph could not be watched
}

// watch is Capturable.Graph.
func (w *graphWatcher) watch(context, stream C.uintptr_t) (<-chan struct{}, error) {
	var g watchedGraph
	found := C.find_capture(context, stream, &g.capture)
	if found.value == 0 {
		return nil, check(found)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, known := range w.graphs {
		if known.capture == g.capture && known.gone != nil {
			return known.gone, nil
		}
	}
	flag := (*C.int)(C.malloc(C.sizeof_int))
	*flag = 0
	r := C.flag_when_gone(context, found.value, flag)
	if r.value == 0 {
		C.free(unsafe.Pointer(flag))
		return nil, check(r)
	}
	if r.code == 0 {
		g.gone = make(chan struct{})
	}
	if w.graphs[flag] = g; len(w.graphs) == 1 {
		go w.run()
	}
	return g.gone, check(r)
}

func (w *graphWatcher) run() {
	for more := true; more; more = w.dropGone() {
		C.await_gone()
	}
}

// dropGone reports whether any graph is left.
func (w *graphWatcher) dropGone() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for flag, g := range w.graphs {
		if C.is_gone(flag) == 0 {
			continue
		}
		if g.gone != nil {
			close(g.gone)
		}
		delete(w.graphs, flag)
		C.free(unsafe.Pointer(flag))
	}
	return len(w.graphs) != 0
}
