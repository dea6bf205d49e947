package bufpool

import "github.com/gpuyard/gpuyard/internal/progress"

// Import makes a buffer of a region that is not the pool's, so that its uses are marked like any other's. It counts as
// live, and never as reserved. Once it is freed and has no holds, giveBack is called with the uses that may still be
// running. That is under the pool's lock, so giveBack must neither block nor call the pool.
func (f *Front) Import(r Region, size int64, giveBack func(uses []progress.Mark)) Handle {
	mu := f.lock(nil)
	defer mu.Unlock()
	h := f.lend(mu, &block{segment: &segment{region: r}, arena: &f.pool.heap.large, size: size}, size)
	h.lease.giveBack = giveBack
	return h
}

func (l *lease) endImport() {
	var uses []progress.Mark
	for _, m := range l.block.marks {
		uses = append(uses, m.Mark)
	}
	l.giveBack(uses)
	l.block, l.giveBack = nil, nil
}
