// Ownmpi starts and ends MPI itself, and has a receive of its own outstanding while a world works. Its argument is
// multiple, funneled or end-first, which ends MPI before it closes the manager.
package main

/*
#cgo pkg-config: ompi-c
#include <mpi.h>

static MPI_Request request;
static int received;

static void start(int multiple) {
	int provided;
	MPI_Init_thread(0, 0, multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
	MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
}

static int trade(void) {
	int rank, seven = 7;
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Send(&seven, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return received;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
)

func init() { runtime.LockOSThread() }

func main() {
	mode := os.Args[1]
	C.start(map[bool]C.int{true: 1}[mode != "funneled"])
	cfg := config.Default()
	cfg.Backend, cfg.MPI.Library = config.BackendHost, "libabsent.so"
	m, err := devmgr.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	total, err := sum(m)
	fmt.Printf("the sum is %v, and the program's own message is %d (%v)\n", total, C.trade(), err)
	if mode == "end-first" {
		C.MPI_Finalize()
		time.Sleep(100 * time.Millisecond) // in which the world's own thread would poll MPI
	}
	if err := m.Close(); err != nil {
		log.Fatal(err)
	}
	if mode != "end-first" {
		C.MPI_Finalize()
	}
}

func sum(m *devmgr.Manager) (float32, error) {
	g, err := group.World(m, "compute")
	if err != nil {
		return 0, err
	}
	a, arrayErr := group.NewArray[float32](g, group.Layout{Planes: 12, PlaneLen: 1})
	each, eachErr := group.Alloc[float32](g, 1)
	total := []float32{0}
	err = errors.Join(arrayErr, eachErr, group.Upload(g, a, slices.Repeat([]float32{1}, 12)), group.Sum(g, each, a),
		devmgr.Download(g.Queues()[0], total, each[0]), a.Free(), each.Free())
	return total[0], err
}
