package backendtest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

var modulePromises = []promise{
	{name: "InstancesAndVariablesAreFoundByTheirSymbols", check: instancesAndVariablesAreFound, lacks: lacksCubins},
	{name: "AsManyGroupsAsAreResidentRunCooperatively", check: residentGroupsRun, lacks: lacksCUDA},
	{name: "OtherNamesAreNotFound", check: func(r *rig) {
		assert.Empty(r, r.program.Symbol("add<float>"))
		for _, name := range []string{"absent", "add", ""} {
			_, _, err := r.program.Variable(name)
			assert.ErrorIs(r, err, backend.ErrNotFound, "%q", name)
		}
	}},
	{name: "OnlyCUDATellsHowManyGroupsAreResident", lacks: has(lacksCUDA), check: func(r *rig) {
		_, err := r.program.Resident(r.kernel("add"), 1, 0)
		assert.ErrorIs(r, err, backend.ErrRefused)
	}},
}

func lacksCUDA(s *subject) string {
	return unless(s.info.Language == backend.LanguageCUDA, "its programs are not in CUDA C++")
}

func lacksCubins(s *subject) string {
	if reason := lacksCUDA(s); reason != "" {
		return reason
	}
	return unless(s.info.Name != "CUDA double", "the test double compiles nothing")
}

func instancesAndVariablesAreFound(r *rig) {
	const instance = "scale<3>"
	program, err := r.ctx.Build(backend.Source{Instances: []string{instance}, Text: `
		__device__ unsigned pair[2] = {1, 2};
		template <int N> __global__ void scale() { pair[1] = N * pair[0]; }`})
	r.ok(err)
	r.later(program.Close)
	k, err := program.Kernel(program.Symbol(instance))
	r.ok(err)
	address, size, err := program.Variable("pair")
	r.ok(err)
	q, pair := r.queue(), Whole(&backend.Memory{Handle: address, Size: size})
	r.expect(q, pair, words(1, 2))
	r.ok(q.Write(pair, words(5)))
	r.ok(q.Launch(line(k, 1, 1).Launch))
	r.expect(q, pair, words(5, 15))
}

func residentGroupsRun(r *rig) {
	q, k := r.queue(), r.kernel("add")
	data := r.holding(q, words(0))
	l := Add(k, data, data, 1)
	most, err := r.program.Resident(k, l.Group[0], 0)
	r.ok(err)
	require.GreaterOrEqual(r, most, r.info.Units)
	withAllShared, err := r.program.Resident(k, l.Group[0], r.info.LocalMemory)
	r.ok(err)
	assert.Equal(r, r.info.Units, withAllShared)

	l.Groups[0], l.Cooperative = most, true
	r.ok(q.Launch(l))
	r.ok(q.Replay(r.graph(r.node(backend.Command{Launch: l}))))
	r.expect(q, data, words(2))

	// That one more is refused shows that the driver was told that they are cooperative.
	l.Groups[0]++
	assert.ErrorIs(r, q.Launch(l), backend.ErrRefused)
	graph, err := r.ctx.NewGraph([]backend.Node{r.node(backend.Command{Launch: l})})
	if err == nil {
		r.later(graph.Close)
		err = q.Replay(graph)
	}
	assert.ErrorIs(r, err, backend.ErrRefused)
	r.expect(q, data, words(2))
}
