package compile

import (
	"errors"
	"path/filepath"
	"regexp"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
)

// isInstance admits what may be a kernel's name with the arguments of its template, and nothing that is more than that.
var isInstance = regexp.MustCompile(`^[ :]*[\pL_$][\pL\d_$: ]*(<[^\x00-\x1f;#"\\]*>)? *$`).MatchString

// cuda compiles CUDA C++ as nvcc would see it, without the host code that NVRTC refuses. Declared is what a light parse
// made of it.
func (b *builder) cuda(instances []string, declared []clc.Kernel) (*module, error) {
	unit := cudasrc.Read(b.whole())
	src := b.source(b.nvrtcOptions())
	src.Headers, src.Instances = unit.Headers(), instances
	if dir := filepath.Dir(b.name); dir != filepath.Dir(src.Name) {
		src.Options = append(src.Options, "-I"+dir)
	}
	return b.cached(src, func(m *module) (err error) {
		var built backend.Source
		err = unit.Compile(b.given, src, func(form backend.Source) (err error) {
			built = form
			m.loaded, err = b.ctx.Build(form)
			return err
		})
		if err != nil {
			return err
		}
		m.Instances = map[string]string{}
		for _, instance := range instances {
			m.Instances[instance] = m.loaded.Symbol(instance)
		}
		if m.Answers, err = b.ask(built, m.loaded, declared); err != nil {
			return errors.Join(err, m.loaded.Close())
		}
		return nil
	})
}

func isFaultOfSource(err error) bool {
	_, ok := errors.AsType[*backend.BuildError](err)
	return ok
}
