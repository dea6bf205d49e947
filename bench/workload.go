package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/gpuyard/gpuyard/internal/trace"
)

// An op frees the buffer in a slot, if there is one, and then allocates another there unless size is 0.
type op struct{ slot, size int }

// A workload is a list of ops that every contender replays from the same file.
type workload []op

const opBytes = 16

func (w workload) save(path string) error {
	data := make([]byte, 0, len(w)*opBytes)
	for _, o := range w {
		data = binary.NativeEndian.AppendUint64(data, uint64(o.slot))
		data = binary.NativeEndian.AppendUint64(data, uint64(o.size))
	}
	return os.WriteFile(path, data, 0o600)
}

// loadWorkload reads the first count ops of a file.
func loadWorkload(path string, count int) (workload, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(data) < count*opBytes {
		return nil, fmt.Errorf("%s has fewer than %d ops", path, count)
	}
	w := make(workload, count)
	for i := range w {
		record := data[i*opBytes:]
		w[i] = op{int(binary.NativeEndian.Uint64(record)), int(binary.NativeEndian.Uint64(record[8:]))}
	}
	return w, nil
}

func (w workload) slots() (n int) {
	for _, o := range w {
		n = max(n, o.slot+1)
	}
	return n
}

func (w workload) peakLive() (peak int) {
	sizes, live := make([]int, w.slots()), 0
	for _, o := range w {
		live += o.size - sizes[o.slot]
		sizes[o.slot], peak = o.size, max(peak, live)
	}
	return peak
}

// opsPerPair is 1 where each op both frees and allocates, and 2 where they take turns.
func (w workload) opsPerPair() float64 {
	pass, pairs := w.repeated(0), 0
	for _, o := range pass {
		pairs += min(o.size, 1)
	}
	return float64(len(pass)) / float64(max(pairs, 1))
}

// splitMix is the SplitMix64 generator.
type splitMix uint64

func (s *splitMix) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// size is log-uniform from 2^low up to 2^high.
func (s *splitMix) size(low, high int) int {
	return int(math.Exp2(float64(low) + float64(uint64(high-low)*(s.next()>>11))/(1<<53)))
}

// churn replaces buffers at random, with sizes from 2^low up to 2^high.
func churn(seed, count, slots, low, high int) workload {
	random, w := splitMix(seed), make(workload, count)
	for i := range w {
		w[i].slot = int(random.next() % uint64(slots))
		w[i].size = random.size(low, high)
	}
	return w
}

// smallChurn has the sizes of the speed rows: 256 bytes to 4 MiB.
func smallChurn(seed, count, slots int) workload { return churn(seed, count, slots, 8, 22) }

// mixed has sizes from 4 KiB to 256 MiB.
func mixed(seed int) workload { return churn(6+seed, 20000, 256, 12, 28) }

// growth has eight arrays grow 2% a step, each allocated before its predecessor is freed, as in mesh refinement.
func growth() (w workload) {
	const arrays, steps = 8, 100
	for step := range steps {
		for i := range arrays {
			size := float64((32+4*i)<<20) * math.Pow(1.02, float64(step))
			w = append(w, op{2*i + step%2, int(size)}, op{2*i + 1 - step%2, 0})
		}
	}
	return w
}

// holes leaves count free blocks, each between two live buffers, in the slots from first on.
func holes(count, first int) (w workload) {
	random := splitMix(3)
	for i := range 2 * count {
		w = append(w, op{first + i, random.size(8, 13)})
	}
	for i := range count {
		w = append(w, op{first + 2*i, 0})
	}
	return w
}

// fromTrace puts a trace on one queue.
func fromTrace(t trace.Trace) workload {
	var b builder
	buffers := make([]op, t.Buffers)
	for _, e := range t.Events {
		switch {
		case e.Size == 0:
		case e.Free:
			b.free(buffers[e.Buffer])
		default:
			buffers[e.Buffer] = b.alloc(float64(e.Size))
		}
	}
	return b.ops
}

// repeated is whole passes of the workload, at least ops long, each of which ends with nothing live.
func (w workload) repeated(ops int) workload {
	live := make([]bool, w.slots())
	for _, o := range w {
		live[o.slot] = o.size != 0
	}
	pass := slices.Clone(w)
	for slot := range live {
		if live[slot] {
			pass = append(pass, op{slot: slot})
		}
	}
	return slices.Repeat(pass, 1+ops/max(1, len(pass)))
}
