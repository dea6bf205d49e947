// Package preload holds the C library that devctl run preloads into a CUDA program, and its tests. It has no Go code.
// docs/run.md is its manual, and c/preload.h its map.
package preload
