package devmgr

import (
	"reflect"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Variable gives a __constant__ or __device__ variable of a CUDA program, by its C++ name, as a buffer that Upload,
// Download, Copy and Fill set and read. Those calls keep their order with the program's launches, on any queue. The
// buffer lasts as long as the program, and is not freed. Variable calls the driver, and is safe across goroutines.
func Variable[T any](p *Program, name string) (Buffer[T], error) {
	if p == nil || p.device == nil {
		return Buffer[T]{}, wrap("Variable", invalid("the program is nil"))
	}
	w, err := p.variable(name, reflect.TypeFor[T]())
	return bufferOf[T](w), p.device.wrap("Variable", err)
}

func (p *Program) variable(name string, element reflect.Type) (engine.View, error) {
	d := p.device
	if err := checkElement(element); err != nil {
		return engine.View{}, err
	}
	if err := d.manager.core().Calls.Enter(); err != nil {
		return engine.View{}, err
	}
	defer d.manager.core().Calls.Leave()
	address, size, err := p.built.Variable(name)
	if err != nil {
		return engine.View{}, invalidIfNotFound(err)
	}
	if size%int64(element.Size()) != 0 || address%uintptr(element.Align()) != 0 {
		return engine.View{}, errclass.Invalidf(
			"the variable %s has %d bytes, which are not whole, aligned elements of %s", name, size, element)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.variablesLocked().Variable(address, size), nil
}

// variablesLocked gives the buffer that holds all the program's variables.
func (p *Program) variablesLocked() engine.View {
	if p.variables.Size() == 0 {
		p.variables = p.device.core().ImportVariables()
	}
	return p.variables
}
