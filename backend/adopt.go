package backend

// Adopter is a Context that can work with queues and memory that another library made in it. A handle that is not of
// this context is an error that matches ErrRefused.
type Adopter interface {
	// AdoptQueue wraps an in-order queue, which its owner may go on submitting to. Close leaves it to the owner.
	AdoptQueue(native uintptr) (Queue, error)
	// Import checks that native names at least size bytes of device memory, and gives the place where they start. Its
	// Memory stays the owner's: it is never given to Free, and is valid until release is called.
	Import(native uintptr, size int64) (start Ref, release func(), err error)
}

// Detacher is an adopted Queue that cannot keep the driver's queue from being destroyed by its owner.
type Detacher interface {
	// Detach is Finish that does not name the queue to the driver, and nor do Finish and Close afterwards. It may run
	// beside other calls.
	Detach() error
}
