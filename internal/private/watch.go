package private

import "github.com/gpuyard/gpuyard/internal/stream"

// Watched gives package inspect the streams of each device of a *devmgr.Manager, and a count of its steps.
var Watched func(manager any) (devices []*stream.Device, steps func() int64)
