package driver

import "github.com/gpuyard/gpuyard/backend"

func (c *Context) Compiler() (string, error) { return obtain(c, "Compiler", c.inner.Compiler) }

func (c *Context) Build(src backend.Source) (backend.Program, error) {
	return c.program(obtain(c, "Build", func() (backend.Program, error) { return c.inner.Build(src) }))
}

func (c *Context) Load(binary []byte) (backend.Program, error) {
	return c.program(obtain(c, "Load", func() (backend.Program, error) { return c.inner.Load(binary) }))
}

func (c *Context) program(inner backend.Program, err error) (backend.Program, error) {
	if err != nil {
		return nil, err
	}
	return &program{c, inner}, nil
}

type program struct {
	context *Context
	inner   backend.Program
}

func (p *program) Binary() ([]byte, error) { return obtain(p.context, "Binary", p.inner.Binary) }

func (p *program) Kernel(name string) (backend.Kernel, error) {
	return obtain(p.context, "Kernel", func() (backend.Kernel, error) { return p.inner.Kernel(name) })
}

func (p *program) TranslatedKernel(symbol string, t backend.Translated) (backend.Kernel, error) {
	return obtain(p.context, "Kernel", func() (backend.Kernel, error) { return p.inner.TranslatedKernel(symbol, t) })
}

func (p *program) Close() error { return p.context.always("Program.Close", p.inner.Close) }

func (p *program) Symbol(instance string) string { return p.inner.Symbol(instance) }

func (p *program) Variable(symbol string) (address uintptr, size int64, err error) {
	err = p.context.do("Variable", func() error {
		address, size, err = p.inner.Variable(symbol)
		return err
	})
	return address, size, err
}

func (p *program) Resident(k backend.Kernel, items int, shared int64) (int, error) {
	return obtain(p.context, "Resident", func() (int, error) { return p.inner.Resident(k, items, shared) })
}
