package clc

import _ "embed"

// AtomicAdd is the name of the built-in function that gpuyard adds to OpenCL C.
const AtomicAdd = "gpuyard_atomic_add"

// Prelude defines AtomicAdd for an OpenCL driver. It goes ahead of the defines and the text of a source that uses the
// name. A translation needs none.
//
//go:embed atomic.cl
var Prelude string
