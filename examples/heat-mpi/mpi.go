//go:build mpi && cgo

//nolint:misspell // MPI spells its own names
package main

/*
// These are where Debian and Ubuntu keep Open MPI's headers. Elsewhere, build with CC=mpicc.
#cgo linux,amd64 CFLAGS: -I/usr/lib/x86_64-linux-gnu/openmpi/include
#cgo linux,arm64 CFLAGS: -I/usr/lib/aarch64-linux-gnu/openmpi/include
#cgo LDFLAGS: -lmpi
#include <stdint.h>
#include <mpi.h>

// MPI's handles are macros whose types differ between libraries, so they stay on this side.
// No call checks a status: MPI's default is to end the whole job on an error.

static void start(int *rank, int *ranks) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

static void swap(int rank, float *bottom, float *below, int lower, float *top, float *above, int upper) {
    int down = lower ? rank - 1 : MPI_PROC_NULL, up = upper ? rank + 1 : MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Irecv(below, lower, MPI_FLOAT, down, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(above, upper, MPI_FLOAT, up, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(bottom, lower, MPI_FLOAT, down, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(top, upper, MPI_FLOAT, up, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Status statuses[4]; // with MPICH's MPI_STATUSES_IGNORE, GCC warns of an overflow
    MPI_Waitall(4, requests, statuses);
}

static void merge(double *error, uint64_t *hash) {
    MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, hash, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
}

static void abort_all(int status) { MPI_Abort(MPI_COMM_WORLD, status); }
*/
import "C"

import (
	"runtime"
	"unsafe"

	"github.com/gpuyard/gpuyard/examples/internal/heat"
)

// MPI wants every call from the thread that started it. This keeps main's goroutine on the first thread.
func init() { runtime.LockOSThread() }

// world is this process's place in the job. Only main's goroutine may use it.
type world struct{ rank, ranks int }

func startMPI() world {
	var rank, ranks C.int
	C.start(&rank, &ranks)
	return world{int(rank), int(ranks)}
}

// swap sends the edges to the neighbouring ranks and receives their halos. A side with no neighbour has empty slices.
func (w world) swap(bottom, below, top, above []float32) {
	C.swap(C.int(w.rank), floats(bottom), floats(below), C.int(len(below)),
		floats(top), floats(above), C.int(len(above)))
}

func floats(s []float32) *C.float { return (*C.float)(unsafe.SliceData(s)) }

// merge is the result of all the ranks together.
func (world) merge(r heat.Result) heat.Result {
	C.merge((*C.double)(&r.Error), (*C.uint64_t)(&r.Hash))
	return r
}

// abort ends every rank, since the others would wait for this one for ever.
func (world) abort(status int) { C.abort_all(C.int(status)) }

func (world) finish() { C.MPI_Finalize() }
