package main

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// Problem is a cube whose temperature starts as the sum of two products of cosines, one along all three axes and one
// along x and y only. Each step multiplies each product by a known factor, so the exact answer is known for every cell.
// The second keeps every plane changing, wherever the cube is cut.
type Problem struct {
	Size, Steps int

	rate float32   // diffusivity times the time step, over the square of the cell's width
	wave []float64 // the cosine along any one axis
	loss float64   // the share of a product that one step takes away, for each of its axes
}

// NewProblem picks a wavelength and a time step that cool the peaks by about half over the run. A field that hardly
// changed, or that faded to nothing, would pass the check even with stale halos.
func NewProblem(size, steps int) Problem {
	const maxRate = 1.0 / 8 // stable up to 1/6
	n, duration := float64(size), float64(steps)
	halfWaves := min(int(math.Ceil(n/math.Pi/math.Sqrt(3*maxRate*duration))), size/2) | 1
	angle := math.Pi * float64(halfWaves) / n
	curvature := 2 * (1 - math.Cos(angle))

	p := Problem{Size: size, Steps: steps, rate: float32(min(maxRate, 1/(3*curvature*(duration+1))))}
	p.loss = float64(p.rate) * curvature
	for i := range size {
		p.wave = append(p.wave, math.Cos(angle*(float64(i)+0.5)))
	}
	return p
}

func (p Problem) area() int  { return p.Size * p.Size }
func (p Problem) cells() int { return p.Size * p.area() }

// exact fills in plane z as it should be after some steps.
func (p Problem) exact(plane []float32, z, steps int) {
	peak := (p.wave[z]*math.Pow(1-3*p.loss, float64(steps)) + 2*math.Pow(1-2*p.loss, float64(steps))) / 3
	for y, alongY := range p.wave {
		for x, alongX := range p.wave {
			plane[y*p.Size+x] = float32(peak * alongY * alongX)
		}
	}
}

// Result sums up some planes of the final field.
type Result struct {
	Error float64 // the largest in any cell
	Hash  uint64  // a sum over the planes, so that it does not depend on who held which
}

// Merge is the result of two sets of planes together.
func (r Result) Merge(other Result) Result {
	return Result{max(r.Error, other.Error), r.Hash + other.Hash}
}

func compare(got, want []float32, z int) Result {
	var r Result
	bits := binary.LittleEndian.AppendUint32(make([]byte, 0, 4+4*len(got)), uint32(z))
	for i, v := range got {
		r.Error = max(r.Error, math.Abs(float64(v-want[i])))
		bits = binary.LittleEndian.AppendUint32(bits, math.Float32bits(v))
	}
	digest := sha256.Sum256(bits)
	r.Hash = binary.LittleEndian.Uint64(digest[:])
	return r
}

// Check prints the result of the whole cube, and is an error if rounding cannot explain it.
func (p Problem) Check(out io.Writer, r Result) error {
	// The smaller the steps, the longer a cell goes on rounding the same way.
	tolerance := 4e-6 + 3e-11*math.Pow(float64(p.Steps), 1.5)
	fmt.Fprintf(out, "field hash: %016x\n", r.Hash)
	if r.Error > tolerance || math.IsNaN(r.Error) {
		return fmt.Errorf("the field is wrong: it is up to %.1e from the analytic solution, and rounding explains %.1e",
			r.Error, tolerance)
	}
	fmt.Fprintf(out, "check passed: within %.1e of the analytic solution (tolerance %.1e)\n", r.Error, tolerance)
	return nil
}
