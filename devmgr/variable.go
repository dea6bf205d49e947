package devmgr

import (
	"reflect"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Variable gives a __constant__ or __device__ variable of a CUDA program, by its C++ name, as a buffer that Upload,
// Download, Copy and Fill set and read in their queue's order. The buffer lasts as long as the program, and is not
// freed. A launch does not name the variables that it uses, so the caller orders launches on other queues with those
// calls. Variable calls the driver, and is safe across goroutines.
func Variable[T any](p *Program, name string) (Buffer[T], error) {
	if p == nil || p.device == nil {
		return Buffer[T]{}, wrap("Variable", invalid("the program is nil"))
	}
	w, err := p.variable(name, reflect.TypeFor[T]())
	return Buffer[T]{rawBuffer: w}, p.device.wrap("Variable", err)
}

func (p *Program) variable(name string, element reflect.Type) (rawBuffer, error) {
	d := p.device
	if err := checkElement(element); err != nil {
		return rawBuffer{}, err
	}
	if err := d.manager.calls.enter(); err != nil {
		return rawBuffer{}, err
	}
	defer d.manager.calls.leave()
	address, size, err := p.built.Variable(name)
	if err != nil {
		return rawBuffer{}, invalidIfNotFound(err)
	}
	if size%int64(element.Size()) != 0 || address%uintptr(element.Align()) != 0 {
		return rawBuffer{}, errclass.Invalidf(
			"the variable %s has %d bytes, which are not whole, aligned elements of %s", name, size, element)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w, known := p.variables[address]
	if !known {
		offset := int64(address) % d.info.Alignment
		memory := &backend.Memory{Handle: address - uintptr(offset), Size: offset + size}
		w = d.imports.add(&importEntry{whole: rawBuffer{view: offset + 1, size: size}, variable: true},
			&region{source: &source{device: d}, memory: memory}, func() {})
		if p.variables == nil {
			p.variables = map[uintptr]rawBuffer{}
		}
		p.variables[address] = w
	}
	return w, nil
}
