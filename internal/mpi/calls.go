//go:build cgo && unix && (amd64 || arm64 || ppc64le)

//nolint:misspell // MPI spells its own names
package mpi

/*
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include "calls.h"

// A handle is an int in MPICH's ABI and a pointer in the others. On these processors either is passed in one register,
// and an int is the low half of the word at its address. So one word serves for both, if it starts out as 0.
typedef intptr_t mpi_comm, mpi_datatype, mpi_errhandler, mpi_request;
typedef struct { _Alignas(8) int fields[STATUS_BYTES / sizeof(int)]; } mpi_status;

#define DECLARE(name, parameters, arguments) \
	static int (*address_of_##name) parameters; \
	static int call_##name parameters { return address_of_##name arguments; }
MPI_CALLS(DECLARE)

#define ENTRY(name, parameters, arguments) {"MPI_" #name, (void **)&address_of_##name},
typedef struct { const char *name; void **address; } entry;
static const entry *entry_at(int i) {
	static const entry entries[] = {MPI_CALLS(ENTRY) {0}};
	return &entries[i];
}

// These return what MPI would write to an argument, so that Go need not move a variable to the heap at every call.
typedef struct { int code; intptr_t value; } answer;

// The program may end MPI while our threads poll it. MPI_Finalize first deletes the attributes of MPI_COMM_SELF, so one
// of those waits for the calls in progress, and has all later ones refused.
static pthread_rwlock_t calling = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int ending;
enum { ENDED = -1 };

static int note_ending(mpi_comm comm, int key, void *value, void *state) {
	ending = 1;
	pthread_rwlock_wrlock(&calling);
	return pthread_rwlock_unlock(&calling);
}

static int never_copy(mpi_comm comm, int key, void *state, void *value, void *copy, int *copied) { return *copied = 0; }

static int watch_for_ending(mpi_comm self) {
	int key;
	const int code = call_Comm_create_keyval(never_copy, note_ending, &key, 0);
	return code ? code : call_Comm_set_attr(self, key, 0);
}

#define UNLESS_ENDED(code, call) \
	pthread_rwlock_rdlock(&calling); \
	const int code = ending ? ENDED : call; \
	pthread_rwlock_unlock(&calling)

static answer post(int how, void *data, int count, mpi_datatype type, int peer, int tag, mpi_comm comm) {
	mpi_request request = 0;
	UNLESS_ENDED(code, how == 0 ? call_Irecv(data, count, type, peer, tag, comm, &request)
		: call_Isend(data, count, type, peer, tag, comm, &request));
	return (answer){code, request};
}

static answer test(mpi_request request) {
	int done = 0;
	mpi_status status;
	UNLESS_ENDED(code, call_Test(&request, &done, &status));
	return (answer){code, done};
}

// probe gives the rank that a message has come from, or -1.
static answer probe(int from, int tag, mpi_comm comm, int source_field) {
	int found = 0;
	mpi_status status;
	UNLESS_ENDED(code, call_Iprobe(from, tag, comm, &found, &status));
	return (answer){code, found ? status.fields[source_field] : -1};
}

static int cancel(mpi_request request) {
	UNLESS_ENDED(code, call_Cancel(&request));
	return code;
}

static answer attribute(mpi_comm comm, int key) {
	int *value, found = 0;
	const int code = call_Comm_get_attr(comm, key, &value, &found);
	return (answer){code, found ? *value : 0};
}

static int abi_version(void *function) {
	int major = -1, minor = -1;
	((int (*)(int *, int *))function)(&major, &minor);
	return major;
}
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/gpuyard/gpuyard/internal/dl"
)

// bind has all the calls below go to a library.
func bind(library *dl.Library) (err error) {
	for i := C.int(0); C.entry_at(i).name != nil && err == nil; i++ {
		*C.entry_at(i).address, err = library.Symbol(C.GoString(C.entry_at(i).name))
	}
	return err
}

func check(call string, code C.int) error {
	switch code {
	case 0:
		return nil
	case C.ENDED:
		return ErrEnded
	}
	var text [C.TEXT_BYTES]C.char
	var length C.int
	C.call_Error_string(code, &text[0], &length)
	return fmt.Errorf("%s: %s", call, C.GoString(&text[0]))
}

func libraryVersion() string {
	var text [C.TEXT_BYTES]C.char
	var length C.int
	C.call_Get_library_version(&text[0], &length)
	return C.GoString(&text[0])
}

func abiVersion(function unsafe.Pointer) int { return int(C.abi_version(function)) }

func lifeStage() (started, ended bool) {
	var initialized, finalized C.int
	C.call_Initialized(&initialized)
	C.call_Finalized(&finalized)
	return initialized != 0, finalized != 0
}

func initThread(level int) error {
	var provided C.int
	return check("MPI_Init_thread", C.call_Init_thread(nil, nil, C.int(level), &provided))
}

func threadLevel() (int, error) {
	var level C.int
	err := check("MPI_Query_thread", C.call_Query_thread(&level))
	return int(level), err
}

func watchForEnding(self handle) error {
	return check("MPI_Comm_set_attr", C.watch_for_ending(C.mpi_comm(self)))
}

func sizeOf(comm handle) int {
	var size C.int
	C.call_Comm_size(C.mpi_comm(comm), &size)
	return int(size)
}

func finalize() error { return check("MPI_Finalize", C.call_Finalize()) }

func abort(comm handle, status int) { C.call_Abort(C.mpi_comm(comm), C.int(status)) }

// duplicate gives a communicator whose errors are returned.
func duplicate(a *abi, comm handle) (c Comm, err error) {
	var made C.mpi_comm
	if err := check("MPI_Comm_dup", C.call_Comm_dup(C.mpi_comm(comm), &made)); err != nil {
		return c, err
	}
	if a.intHandles {
		made = C.mpi_comm(int32(made))
	}
	var rank C.int
	C.call_Comm_rank(made, &rank)
	err = check("MPI_Comm_set_errhandler", C.call_Comm_set_errhandler(made, C.mpi_errhandler(a.errorsReturn)))
	maxTag := max(int(C.attribute(C.mpi_comm(comm), C.int(a.tagBound)).value), leastMaxTag)
	return Comm{Rank: int(rank), Size: sizeOf(comm), MaxTag: maxTag, abi: a, handle: handle(made)}, err
}

func free(comm handle) error {
	freed := C.mpi_comm(comm)
	return check("MPI_Comm_free", C.call_Comm_free(&freed))
}

func post(c *Comm, how Operation, data []byte, peer, tag int) (handle, error) {
	a := C.post(C.int(how), unsafe.Pointer(unsafe.SliceData(data)), C.int(len(data)), C.mpi_datatype(c.abi.bytes),
		C.int(peer), C.int(tag), C.mpi_comm(c.handle))
	return handle(a.value), check(operationCalls[how], a.code)
}

func test(request handle) (bool, error) {
	a := C.test(C.mpi_request(request))
	return a.value != 0, check("MPI_Test", a.code)
}

func probe(c *Comm, from, tag int) (int, error) {
	a := C.probe(C.int(from), C.int(tag), C.mpi_comm(c.handle), C.int(c.abi.sourceField))
	return int(a.value), check("MPI_Iprobe", a.code)
}

func cancel(request handle) error {
	return check("MPI_Cancel", C.cancel(C.mpi_request(request)))
}
