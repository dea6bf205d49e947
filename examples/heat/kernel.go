package main

import (
	_ "embed"

	"github.com/gpuyard/gpuyard/devmgr"
)

// depth is DEPTH in heat.cl.
const depth = 16

//go:embed heat.cl
var openCL string

// source runs as OpenCL C on CUDA and OpenCL devices, and as Go on the host backend.
var source = devmgr.Source{
	Name:   "heat.cl",
	OpenCL: openCL,
	Go:     map[string]devmgr.GoKernel{"diffuse": devmgr.GoFunc(diffuse)},
}

// diffuse is the kernel of heat.cl, row by row as suits a CPU.
func diffuse(part devmgr.Part, next []float32, field, below, above devmgr.Const[float32],
	size, planes, lo, hi int32, rate float32,
) {
	n, first := int(size), int(lo)
	row := func(y, z int) []float32 {
		y = max(0, min(y, n-1))
		switch {
		case z < 0 && below != nil:
			return below[y*n:][:n]
		case z == int(planes) && above != nil:
			return above[y*n:][:n]
		}
		return field[(max(0, min(z, int(planes)-1))*n+y)*n:][:n]
	}
	for z := first + part.Lo[2]*depth; z < min(first+part.Hi[2]*depth, int(hi)); z++ {
		for y := part.Lo[1]; y < min(part.Hi[1], n); y++ {
			in, south, north, down, up := row(y, z), row(y-1, z), row(y+1, z), row(y, z-1), row(y, z+1)
			out := next[(z*n+y)*n:][:n]
			for x := part.Lo[0]; x < min(part.Hi[0], n); x++ {
				around := (in[max(x-1, 0)] + in[min(x+1, n-1)]) + (south[x] + north[x]) + (down[x] + up[x])
				out[x] = in[x] + rate*(around-6*in[x])
			}
		}
	}
}
