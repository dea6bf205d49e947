// Package cuda is the backend for NVIDIA's driver API. It loads libcuda and NVRTC at run time, so building it needs no
// toolkit and importing it touches no driver. It needs Linux, cgo and a driver for CUDA 11.7 or later.
//
// A Context is the device's primary context, which other CUDA libraries in the process share. CUDA keeps the current
// context for each thread, and goroutines move between threads, so one cgo call makes the context current, does
// a method's work and puts the previous one back. For all but commands it also puts the thread in relaxed capture mode
// meanwhile, so that it spoils no other library's stream capture. The backend captures one only in Intercept.
//
// types.h and symbols.h declare the part of the two libraries that is used; a test compares them with the toolkit's
// headers where those are installed.
package cuda
