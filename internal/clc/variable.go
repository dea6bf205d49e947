package clc

func (p *parser) variable(s specifiers, d declarator) {
	if d.lanes > 0 {
		refuse(d.name, "ext_vector_type outside a typedef")
	}
	external := s.isExtern && !p.peek().is("=")
	entry := p.symbols.here(d.name.text)
	if entry == nil || entry.kind != variableSymbol || !entry.external && !external {
		entry = &symbol{external: true}
		p.symbols.add(d.name, entry)
	}
	if entry.external {
		entry.value, entry.external = expr{text: cudaName(d.name.text), typ: d.typ, lvalue: true}, external
	}
	if external {
		return
	}
	space := d.typ.innermost().space
	static := p.current == nil || s.isStatic || space != privateSpace
	value := p.initialise(&entry.value, static)
	typ, name := entry.value.typ, entry.value.text
	if typ.size() == 0 {
		fail(d.name, "%v has the incomplete type %v", d.name, typ)
	}
	align := max(d.aligned, typ.align(), typ.naturalAlign())
	switch aligned := alignedTo(align, typ); {
	case space == localSpace:
		if p.current == nil || !p.current.isKernel || value.typ != nil {
			fail(d.name, "a local variable belongs in a kernel, and has no initialiser")
		}
		entry.value.text = p.unique("local") + "_" + name
		p.current.locals = append(p.current.locals, localVariable{d.name, entry.value, align})
	case static:
		if !typ.readOnly() || value.typ == nil {
			refuse(d.name, "a program-scope or static variable that is not an initialised constant")
		}
		p.emit(d.name, aligned+p.constantStorage(typ, align)+typ.declare(name)+" = "+value.text+";")
	case value.typ == nil:
		p.emit(d.name, aligned+typ.writable().declare(name)+";")
	case typ.kind == arrayKind || typ.isVolatile:
		p.emit(d.name, aligned+typ.declare(name)+" = "+value.text+";")
	default:
		// C++ lets goto and case jump past a declaration only if it has no initialiser.
		p.emit(d.name, aligned+typ.writable().declare(name)+"; "+name+" = "+value.text+";")
	}
}

// initialise reads a variable's initialiser, if it has one, and notes what that tells about the variable.
func (p *parser) initialise(variable *expr, static bool) (value expr) {
	if !p.accept("=") {
		return expr{}
	}
	outer := p.static
	p.static = static
	value = p.initialiser(variable.typ)
	p.static = outer
	if variable.typ.kind == arrayKind {
		variable.typ = value.typ
	}
	if variable.typ.readOnly() && !variable.typ.isVolatile {
		variable.known, variable.value, variable.real = value.known, value.value, value.real
		variable.literal = value.literal
	}
	return value
}

// constantBank is how much of a program's tables goes to CUDA's constant memory, which holds 64 KiB.
const constantBank = 48 << 10

func (p *parser) constantStorage(t *ctype, align int64) string {
	switch padded := t.size() + align; {
	case p.current != nil:
		return "static " + constantExpression(t)
	case p.constantBytes+padded <= constantBank:
		p.constantBytes += padded
		return "static __constant__ " + constantExpression(t)
	}
	return "static __device__ " + constantExpression(t)
}

func constantExpression(t *ctype) string {
	if t.holdsPointers() || t.innermost().isVolatile {
		return ""
	}
	return "constexpr "
}

// unnamedConstant gives an array, whose text is its initialiser, a place in the program.
func (p *parser) unnamedConstant(at token, value expr) expr {
	name := p.unique("constant")
	p.emitTo(&p.globals, at, "static __device__ "+value.typ.declare(name)+" = "+value.text+";")
	return expr{text: name, typ: value.typ, lvalue: true}
}
