package main

import (
	"math"
	"math/rand/v2"
)

// A builder writes a workload whose sizes never repeat.
type builder struct {
	*rand.Rand
	ops    workload
	slots  int
	vacant []int
}

func newBuilder(seed int) *builder { return &builder{Rand: rand.New(rand.NewPCG(uint64(seed), 0))} }

func (b *builder) between(low, high float64) float64 { return low + (high-low)*b.Float64() }

// alloc reuses slots, so that the harness's own table stays in the cache.
func (b *builder) alloc(size float64) op {
	o := op{b.slots, int(size)}
	if last := len(b.vacant) - 1; last >= 0 {
		o.slot, b.vacant = b.vacant[last], b.vacant[:last]
	} else {
		b.slots++
	}
	b.ops = append(b.ops, o)
	return o
}

func (b *builder) free(buffers ...op) {
	for _, o := range buffers {
		b.ops, b.vacant = append(b.ops, op{slot: o.slot}), append(b.vacant, o.slot)
	}
}

// particles has four species of six arrays, whose counts drift by up to 3% in each of 300 steps. Every step copies
// each array to a new one, with scratch for sort keys and for the particles that leave.
func particles(seed int) workload {
	b := newBuilder(seed)
	var species [4]struct {
		count  float64
		arrays [6]op
	}
	for i := range species {
		s := &species[i]
		s.count = b.between(2e6, 2e7)
		for j := range s.arrays {
			s.arrays[j] = b.alloc(8 * s.count)
		}
	}
	for step := range 300 * len(species) {
		s := &species[step%len(species)]
		s.count *= b.between(0.97, 1.032)
		keys, leaving := b.alloc(4*s.count), b.alloc(48*s.count*b.between(0.001, 0.03))
		for j, old := range s.arrays {
			s.arrays[j] = b.alloc(8 * s.count)
			b.free(old)
		}
		b.free(keys, leaving)
	}
	return b.ops
}

// mesh has patches of 16 to 160 cells a side. Each of 150 regrids replaces a fifth of them, while their number swells
// from 100 to 300 and ebbs, and then 20 take scratch in turn.
func mesh(seed int) workload {
	b := newBuilder(seed)
	var patches []op
	fill := func(count float64) {
		for float64(len(patches)) < count {
			side := func() float64 { return float64(16 + 8*b.IntN(19)) }
			patches = append(patches, b.alloc(40*side()*side()*side()))
		}
	}
	fill(100)
	for step := range 150 {
		b.Shuffle(len(patches), func(i, j int) { patches[i], patches[j] = patches[j], patches[i] })
		old := patches[:len(patches)/5]
		patches = patches[len(old):]
		fill(100 + 200*math.Pow(math.Sin(float64(step)/30), 2))
		b.free(old...)
		for _, i := range b.Perm(len(patches))[:20] {
			b.free(b.alloc(0.6 * float64(patches[i].size)))
		}
	}
	return b.ops
}

// phases sets up with 12,000 buffers of 4 KiB to 2 MiB, of which 2% stay, and then solves with eight of 300 to
// 700 MiB; four times over.
func phases(seed int) workload {
	b := newBuilder(seed)
	for range 4 {
		var small [12_000]op
		for i := range small {
			small[i] = b.alloc(math.Exp2(b.between(12, 21)))
		}
		for _, o := range small {
			if b.Float64() > 0.02 {
				b.free(o)
			}
		}
		var large [8]op
		for i := range large {
			large[i] = b.alloc(b.between(300, 700) * mib)
		}
		b.free(large[:]...)
	}
	return b.ops
}
