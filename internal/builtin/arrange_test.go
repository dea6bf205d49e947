package builtin

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// GPUs other than NVIDIA's sort and select in groups that meet at barriers. This runs that form on a CPU.
func TestSortingAndSelectingInPortableGroups(t *testing.T) {
	d := testrig.Open(t, testrig.Config(t, testrig.PoCL)).Devices()[0]
	sortsAndSelects(t, d, 9001)
	sortsAndSelects(t, d, 1001) // has so few tiles that a digit takes one launch
}

func sortsAndSelects(t *testing.T, d *devmgr.Device, n int) {
	const group = 64
	keys, order, call := make([]int32, n), make([]int32, n), Call("test")
	random := rand.New(rand.NewPCG(3, 3))
	for i := range keys {
		keys[i], order[i] = random.Int32N(3)*random.Int32N(1<<15), int32(i)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(keys[a], keys[b]) })
	q, err := d.Queue("compute")
	require.NoError(t, err)
	all, allErr := devmgr.Alloc[int32](q, 3*n)
	count, countErr := devmgr.Alloc[int64](q, 1)
	v := variant{group: group, tile: 6 * group, numberSize: 4, wordSize: 4, words: 1}
	kernels, err := sortProgram.on(d, &call, v)
	require.NoError(t, errors.Join(allErr, countErr, err))

	bytes := func(i int) Bytes { return devmgr.Cast[byte](all.Slice(i*n, (i+1)*n)) }
	got, kept := make([]int32, 3*n), make([]int64, 1)
	require.NoError(t, errors.Join(devmgr.Upload(q, all.Slice(0, n), keys),
		Sorter{v, kernels}.Sort(q, Pairs{bytes(0), bytes(1)}, true),
		selectInGroups(q, &call, group, bytes(2), bytes(1), all.Slice(0, n), count),
		devmgr.Download(q, got, all), devmgr.Download(q, kept, count), all.Free(), count.Free()))
	assert.True(t, slices.Equal(order, got[n:2*n]), "the order")
	order = slices.DeleteFunc(order, func(i int32) bool { return keys[i] == 0 })
	assert.True(t, slices.Equal(order, got[2*n:][:kept[0]]), "the selection")
}
