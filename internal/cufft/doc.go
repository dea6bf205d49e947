// Package cufft is the few calls of cuFFT that the spectral example and the benchmark need. It loads the library at run
// time, so building needs no toolkit.
package cufft
