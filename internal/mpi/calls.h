// The MPI functions that gpuyard calls. Whoever includes this defines the four types of handle, and mpi_status. A test
// does so with those of each MPI's own header, to check these declarations against it.
#define MPI_CALLS(f) \
	f(Initialized, (int *flag), (flag)) \
	f(Finalized, (int *flag), (flag)) \
	f(Init_thread, (int *argc, char ***argv, int required, int *provided), (argc, argv, required, provided)) \
	f(Query_thread, (int *provided), (provided)) \
	f(Finalize, (void), ()) \
	f(Abort, (mpi_comm comm, int status), (comm, status)) \
	f(Get_library_version, (char *text, int *length), (text, length)) \
	f(Error_string, (int code, char *text, int *length), (code, text, length)) \
	f(Comm_dup, (mpi_comm comm, mpi_comm *copy), (comm, copy)) \
	f(Comm_free, (mpi_comm *comm), (comm)) \
	f(Comm_rank, (mpi_comm comm, int *rank), (comm, rank)) \
	f(Comm_size, (mpi_comm comm, int *size), (comm, size)) \
	f(Comm_set_errhandler, (mpi_comm comm, mpi_errhandler handler), (comm, handler)) \
	f(Comm_get_attr, (mpi_comm comm, int key, void *value, int *flag), (comm, key, value, flag)) \
	f(Comm_create_keyval, (int (*copy)(mpi_comm, int, void *, void *, void *, int *), \
		int (*forget)(mpi_comm, int, void *, void *), int *key, void *state), (copy, forget, key, state)) \
	f(Comm_set_attr, (mpi_comm comm, int key, void *value), (comm, key, value)) \
	f(Isend, (const void *data, int count, mpi_datatype type, int to, int tag, mpi_comm comm, mpi_request *request), \
		(data, count, type, to, tag, comm, request)) \
	f(Irecv, (void *data, int count, mpi_datatype type, int from, int tag, mpi_comm comm, mpi_request *request), \
		(data, count, type, from, tag, comm, request)) \
	f(Iprobe, (int from, int tag, mpi_comm comm, int *flag, mpi_status *status), (from, tag, comm, flag, status)) \
	f(Test, (mpi_request *request, int *flag, mpi_status *status), (request, flag, status)) \
	f(Cancel, (mpi_request *request), (request))

// No MPI's status, version or error text is longer than these.
#define STATUS_BYTES 64
#define TEXT_BYTES 8192
