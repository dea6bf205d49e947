// Command capi is libgpuyard.so, which gives C, C++, Fortran and Python programs gpuyard's contexts, queues and pools.
// Its interface is gpuyard.h.
//
//	go build -buildmode=c-shared -o libgpuyard.so ./capi
//
// Each function starts in entry.c, which does what must not wait for Go, and goes on in exports.go.
package main

func main() {}
