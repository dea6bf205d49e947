package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/clc"
)

var (
	//go:embed kernels/axpy.cl
	axpyText string
	//go:embed kernels/blend.cl
	blendText string
	//go:embed kernels/damp.cl
	dampText string
	//go:embed kernels/heat.cl
	heatText string // a test keeps it equal to the example's
	//go:embed kernels/spin.cl
	spinText string
	//go:embed kernels/write.cl
	writeText string
)

// sources is by the name of the kernel.
func (w *worker) sources() map[string]devmgr.Source {
	timer := map[string]string{"GLOBAL_TIMER": "0"}
	if w.hasGlobalTimer() {
		timer["GLOBAL_TIMER"] = "1"
	}
	onHost := map[string]devmgr.GoKernel{
		"axpy":  eachCell(func(x, y, a float32) float32 { return a*x + y }),
		"blend": eachCell(func(x, y, a float32) float32 { return x + a*(y-x) }),
		"damp":  eachCell(func(x, y, a float32) float32 { return x - a*x*y }),
		"spin":  devmgr.GoFunc(func(_ devmgr.Part, _ []uint64, length uint64) { time.Sleep(time.Duration(length)) }),
	}
	return map[string]devmgr.Source{
		"axpy":      {Name: "axpy.cl", OpenCL: axpyText, Go: onHost},
		"blend":     {Name: "blend.cl", OpenCL: blendText, Go: onHost},
		"damp":      {Name: "damp.cl", OpenCL: dampText, Go: onHost},
		"diffuse":   {Name: "heat.cl", OpenCL: heatText},
		"spin":      {Name: "spin.cl", OpenCL: spinText, CUDA: spinText, Go: onHost, Defines: timer},
		"write_all": {Name: "write.cl", OpenCL: writeText},
		"cg":        cgSource,
		"reduce":    builtin.Source[float64](256, builtin.UsesTiles|builtin.UsesFinish),
		"mover":     builtin.MoverSource,
	}
}

// eachCell is the host's form of the kernels that make each element of out from those of x and y.
func eachCell(f func(x, y, a float32) float32) devmgr.GoKernel {
	return devmgr.GoFunc(func(p devmgr.Part, out []float32, x, y devmgr.Const[float32], a float32, n uint32) {
		for plane := p.Lo[2]; plane < p.Hi[2]; plane++ {
			for row := p.Lo[1]; row < p.Hi[1]; row++ {
				start := (plane*p.Size[1] + row) * p.Size[0]
				for i := start + p.Lo[0]; i < min(start+p.Hi[0], int(n)); i++ {
					out[i] = f(x[i], y[i], a)
				}
			}
		}
	})
}

func (w *worker) hasGlobalTimer() bool {
	return w.backend == config.BackendCUDA || strings.Contains(w.device.Info().Platform, "NVIDIA")
}

// kernel builds one at its first use.
func (w *worker) kernel(name string) (*devmgr.Kernel, error) {
	if k := w.kernels[name]; k != nil {
		return k, nil
	}
	program, err := w.device.Build(w.sources()[name])
	if err == nil {
		w.kernels[name], err = program.Kernel(name)
	}
	return w.kernels[name], err
}

// export NAME writes NAME.kernel, so that the C baseline runs the same code: a line with the kernel's symbol, and then
// the source on OpenCL or the binary on CUDA. It is the one request that reaches below the public API.
func (w *worker) export(a arguments) (_ reply, err error) {
	if w.rank != 0 {
		return nil, nil // the first rank writes the file
	}
	src := w.sources()[a[0]]
	symbol, code := a[0], []byte(src.OpenCL)
	if w.backend == config.BackendCUDA {
		if symbol, code, err = compileForCUDA(src, w.device.Info().Ordinal); err != nil {
			return nil, err
		}
	}
	return nil, os.WriteFile(a[0]+".kernel", append(fmt.Appendln(nil, symbol), code...), 0o600)
}

func compileForCUDA(src devmgr.Source, ordinal int) (symbol string, binary []byte, err error) {
	translation, err := clc.Translate(clc.Input{Name: src.Name, Text: src.OpenCL, Defines: src.Defines})
	if err != nil {
		return "", nil, err
	}
	driver, err := cuda.Load()
	if err != nil {
		return "", nil, err
	}
	ctx, err := driver.Open(ordinal)
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, ctx.Close()) }()
	program, err := ctx.Build(backend.Source{Name: src.Name, Text: translation.Text, Options: translation.Options})
	if err != nil {
		return "", nil, err
	}
	binary, err = program.Binary()
	return translation.Kernels[0].Symbol, binary, errors.Join(err, program.Close())
}
