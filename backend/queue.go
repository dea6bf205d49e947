package backend

// Queue runs commands in order. The caller makes one call at a time on it, except that Do and OpenGate may run
// beside other calls. Commands return without waiting for the device unless they say otherwise, keep nothing that
// their arguments point to in Go memory, and make no Go allocation on CUDA and OpenCL once warm.
//
// An error that matches ErrRefused left the queue as it was. After any other, the caller only drains and closes it.
type Queue interface {
	// Launch runs a kernel of this context.
	Launch(l *Launch) error
	// Copy moves a box between places that do not overlap. At least one is device memory. Each belongs to this
	// context, or is pinned memory of a Unified driver, or has been shared with this device.
	Copy(dst, src Ref, box Box) error
	// Fill repeats a pattern over size bytes of device memory. The size and the place's Offset are multiples of the
	// pattern's length.
	Fill(dst Ref, size int64, pattern []byte) error
	// Write copies host bytes to device memory, and blocks until they, and so all earlier commands, are complete.
	Write(dst Ref, src []byte) error
	// Read copies device memory to host bytes, and blocks until they, and so all earlier commands, are complete.
	Read(dst []byte, src Ref) error

	// Record makes e stand for all the commands so far, and sees that they reach the device without another call.
	Record(e Event) error
	// Wait holds later commands until what e stands for now is complete; e may be recorded again at once. The event
	// is this context's, or any context's on a Unified driver.
	Wait(e Event) error
	// Gate holds later commands until a matching OpenGate.
	Gate() error
	// OpenGate opens the oldest gate that is still shut. It must work on a queue that has failed.
	OpenGate() error

	// Time has t time the next Launch, Copy, Fill, Write, Read, Record, Wait, Gate or Replay; a t of 0 takes that back.
	// It calls no driver.
	Time(t Timer)
	// TimeEnd is Time for a caller that knows when the command starts. ReadTimer may give its end as its start.
	TimeEnd(t Timer)

	// Replay runs a graph of this context.
	Replay(g Graph) error

	// Do calls f on a locked thread with the context current, and restores the thread even if f panics.
	Do(f func(Native) error) error

	// Capturable is for a queue whose handle other code has. It is nil if the driver has no captures.
	Capturable() Capturable

	// Intercept is Do that keeps what f enqueues from running, and sets into to it, even if f fails or panics. It needs
	// DeviceInfo.Intercepts. The caller releases the work once it is complete.
	Intercept(f func(Native) error, into *Intercepted) error
	// RunForeign runs intercepted work by itself, which is slow.
	RunForeign(w ForeignWork) error

	// Finish blocks until the queue is idle. Whatever it returns, no command is still running.
	Finish() error
	// Detach is Finish for an adopted queue that its owner may have destroyed. It does not name a queue that could be
	// gone to the driver, and nor do Finish and Close afterwards. It may run beside other calls.
	Detach() error
	// Close releases an idle queue.
	Close() error
}

// Box is the shape of a copy: Planes planes of Rows rows of Width bytes, all positive.
type Box struct {
	Width, Rows, Planes int64
	Dst, Src            Pitch
}

// Pitch is the distance in bytes between the rows and between the planes on one side of a copy. Row is at least
// Width, and Plane is a multiple of Row that is at least Rows times Row.
type Pitch struct{ Row, Plane int64 }

// Linear is the box of size contiguous bytes.
func Linear(size int64) Box {
	return Box{Width: size, Rows: 1, Planes: 1, Dst: Pitch{size, size}, Src: Pitch{size, size}}
}

// IsLinear reports whether the box is a single row.
func (b Box) IsLinear() bool { return b.Rows == 1 && b.Planes == 1 }

// Span is the distance from the first byte of the box to just past its last, on the side with this pitch.
func (b Box) Span(p Pitch) int64 { return (b.Planes-1)*p.Plane + (b.Rows-1)*p.Row + b.Width }

// CopyBytes copies the box between two pieces of host memory.
func (b Box) CopyBytes(dst, src []byte) {
	for plane := range b.Planes {
		for row := range b.Rows {
			to, from := plane*b.Dst.Plane+row*b.Dst.Row, plane*b.Src.Plane+row*b.Src.Row
			copy(dst[to:to+b.Width], src[from:from+b.Width])
		}
	}
}

// Native holds the driver's own handles: CUcontext, CUdevice and CUstream, or their OpenCL counterparts.
type Native struct{ Context, Device, Queue uintptr }
