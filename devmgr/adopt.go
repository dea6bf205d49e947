package devmgr

// AdoptQueue makes a Queue of a CUstream, or an in-order cl_command_queue, that the caller made in the device's context
// and still owns. On CUDA, 0 stands for the legacy default stream and every thread's own together, and so does
// cudaStreamPerThread. A handle of another context is ErrInvalid. The priority in o is only for the queues that help
// with copies.
//
// The caller may go on submitting work of its own, which Sync, Record, After and Close take in too. For the pool to
// know that such work uses a buffer, submit it inside [Queue.Do], or use a [NativeBuffer].
//
// The caller may also capture the stream into a CUDA graph. Meanwhile a command on the Queue is ErrInvalid, and a call
// that needs the stream's earlier work blocks until all the device's is complete.
//
// Close the Queue before destroying the stream, unless the next call is the manager's Close.
func (d *Device) AdoptQueue(native uintptr, o QueueOptions) (*Queue, error) {
	if err := d.manager.core().Calls.Enter(); err != nil {
		return nil, d.wrap("AdoptQueue", err)
	}
	defer d.manager.core().Calls.Leave()
	adopted, err := d.core().Driver.AdoptQueue(native)
	if err != nil {
		return nil, d.wrap("AdoptQueue", err)
	}
	d.manager.core().Timeline.NoteUnseenWork()
	q, err := d.addQueue(adopted, o)
	return q, d.wrap("AdoptQueue", err)
}
