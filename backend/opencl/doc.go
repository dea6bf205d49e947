// Package opencl is the backend for OpenCL 1.2 and later. It loads the system's ICD loader at run time, so building
// needs neither OpenCL's headers nor its library.
//
// A driver's queue that can time commands may be slower even when it times none. So a Queue starts on a plain one and
// moves, in order, to a profiling one while its commands are being timed. Native.Queue is therefore good only within
// the call of Do that gave it.
//
// What particular drivers need is in docs/opencl.md.
package opencl
