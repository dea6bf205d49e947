package geometry

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func TestOnlyAKernelThatNeedsWholeGroupsGetsSmallOnesForAnAwkwardRange(t *testing.T) {
	device := backend.DeviceInfo{MaxGroupItems: 1024, MaxGroup: [3]int{1024, 1024, 64}, MaxGroups: [3]int{1e9, 1e4, 1e4}}
	for _, c := range []struct {
		rule                  backend.RangeRule
		items, group, surplus [3]int
	}{
		{backend.SkipsSurplus, [3]int{1009, 1, 1}, [3]int{256, 1, 1}, [3]int{15, 0, 0}},
		{backend.SkipsSurplus, [3]int{67, 5, 3}, [3]int{64, 4, 1}, [3]int{61, 3, 0}},
		{backend.RunsSurplus, [3]int{1009, 1, 1}, [3]int{256, 1, 1}, [3]int{}},
		{backend.WholeGroups, [3]int{1009, 1, 1}, [3]int{1, 1, 1}, [3]int{}},
		{backend.WholeGroups, [3]int{4096, 1, 1}, [3]int{256, 1, 1}, [3]int{}},
		{backend.WholeGroups, [3]int{1000, 96, 3}, [3]int{8, 32, 1}, [3]int{}},
	} {
		var l backend.Launch
		_, err := (&Grid{Items: c.items, Dims: 3}).Resolve(&device, &backend.KernelInfo{Ranges: c.rule}, &l)
		require.NoError(t, err)
		assert.Equal(t, [2][3]int{c.group, c.surplus}, [2][3]int{l.Group, l.Surplus}, "%+v", c)
	}
}

func TestARangeMustBeWholeClusters(t *testing.T) {
	device := backend.DeviceInfo{MaxGroupItems: 1024, MaxGroup: [3]int{1024, 1024, 64}, MaxGroups: [3]int{1e9, 1e4, 1e4}}
	resolve := func(rows int) error {
		g := Grid{Items: [3]int{64, rows, 1}, Group: [3]int{32, 1, 1}, Dims: 2, GroupDims: 2, Grouped: true}
		_, err := g.Resolve(&device, &backend.KernelInfo{Cluster: [3]int{2, 4, 1}}, new(backend.Launch))
		return err
	}
	assert.NoError(t, resolve(8))
	assert.ErrorContains(t, resolve(6), "dimension 1 of the range has 6 groups, and the kernel runs in clusters of 4")
}
