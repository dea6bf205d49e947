package compile

import (
	"errors"
	"maps"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
)

// ask has the CUDA compiler tell the parameters of those kernels in which the light parse left something unknown.
func (b *builder) ask(src backend.Source, loaded backend.Program, declared []clc.Kernel,
) (map[string][]cudasrc.Param, error) {
	binary, err := loaded.Binary()
	if err != nil {
		return nil, err
	}
	kernels := slices.DeleteFunc(cudasrc.Kernels(binary), func(s cudasrc.Symbol) bool {
		k := find(declared, s.Mangled)
		return k != nil && !slices.ContainsFunc(k.Params, func(p clc.Param) bool { return p.Layout == nil })
	})
	answers, text := map[string][]cudasrc.Param{}, src.Text
	for some := range slices.Chunk(kernels, cudasrc.MaxQuestions) {
		probe := cudasrc.Probe{Kernels: some, Members: clc.NativeMembers(b.whole(), b.device.Architecture)}
		src.Text, src.Instances = text+probe.Text(), nil
		built, err := b.ctx.Build(src)
		if fault, ok := errors.AsType[*backend.BuildError](err); ok {
			maps.Copy(answers, probe.Answers(fault.Log))
		} else if err != nil {
			return nil, err
		} else if err := built.Close(); err != nil {
			return nil, err
		}
	}
	return answers, nil
}
