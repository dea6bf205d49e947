package clc

import (
	"slices"
	"strings"
)

type function struct {
	declarator
	// callable is the name under which other functions call it. CUDA cannot call a kernel, so they call a copy.
	callable          string
	isKernel, defined bool
	described         []Param // of a kernel
	refusal           *Error

	prologue, body strings.Builder
	labels         map[string]bool
	gotos          []token
	calls          []call
	locals         []localVariable
}

type call struct {
	at     token
	callee *function
}

// maxOverloads bounds the work of each call.
const maxOverloads = 1000

func (p *parser) declareFunction(s specifiers, d declarator) *function {
	if d.typ.kind == arrayKind || s.isKernel && d.typ.kind != voidKind {
		fail(d.name, "%v cannot return %v", d.name, d.typ)
	}
	// A function is the same one in whichever scope it is declared.
	overloads := p.overloads[d.name.text]
	if old := p.symbols.here(d.name.text); old == nil || old.kind != functionSymbol {
		p.symbols.add(d.name, &symbol{kind: functionSymbol})
	}
	at := slices.IndexFunc(overloads, func(f *function) bool {
		return !d.overloadable && !f.overloadable || slices.EqualFunc(f.params, d.params, func(a, b declarator) bool {
			return identical(a.typ, b.typ)
		})
	})
	if at < 0 {
		if at = len(overloads); at == maxOverloads {
			fail(d.name, "%v has more than %d overloads", d.name, maxOverloads)
		}
		f := &function{declarator: d, callable: p.unique("function") + "_" + cudaName(d.name.text)}
		p.functions, overloads = append(p.functions, f), append(overloads, f)
		p.overloads[d.name.text] = overloads
	}
	f := overloads[at]
	if !same(f.typ, d.typ) || !slices.EqualFunc(f.params, d.params, func(a, b declarator) bool {
		return same(a.typ, b.typ)
	}) {
		fail(d.name, "%v was declared with other types on line %d", d.name, f.name.line)
	}
	f.isKernel = f.isKernel || s.isKernel
	if d.group[0] > 0 {
		f.group = d.group
	}
	return f
}

func (p *parser) defineFunction(f *function, d declarator) {
	if f.defined {
		fail(d.name, "%v is defined twice", d.name)
	}
	f.defined, f.name, f.params, f.labels = true, d.name, d.params, map[string]bool{}
	p.current, p.code = f, &f.body
	p.openScope()
	for _, param := range f.params {
		if param.name.kind != nameToken || param.typ.size() == 0 {
			fail(param.name, "a parameter of %v has no name or no size", f.name)
		}
		if f.isKernel {
			if param.typ.pointsInto(privateSpace) {
				fail(param.name, "the kernel's pointer %v must be global, constant or local", param.name)
			}
			f.described = append(f.described, describe(param.name.text, param.typ))
		}
		p.symbols.add(param.name, &symbol{value: expr{text: cudaName(param.name.text), typ: param.typ, lvalue: true}})
	}
	if p.outline {
		p.skipGroup("{", "}")
	} else {
		p.blockItems(p.expect("{"))
		if f.typ.size() > 0 {
			p.emit(f.name, "return {};") // C lets a function end without a value that nobody uses.
		}
	}
	p.closeScope()
	p.current, p.code = nil, &p.globals
	for _, label := range f.gotos {
		if !f.labels[label.text] {
			fail(label, "there is no label %v", label)
		}
	}
}

func (p *parser) call(name token) expr {
	args, overloads := p.arguments(), p.overloads[name.text]
	f := overloads[0]
	if f.overloadable || len(overloads) > 1 {
		var exact bool
		f, exact = bestOverload(overloads, args)
		if builtIn := p.findBuiltIn(name); !exact && builtIn != nil {
			return builtIn(args)
		}
		if f == nil {
			badArguments(name, args)
		}
	}
	if len(args) != len(f.params) {
		fail(name, "%v takes %d arguments, not %d", name, len(f.params), len(args))
	}
	if p.current != nil {
		p.current.calls = append(p.current.calls, call{name, f})
	}
	for i := range args {
		args[i] = p.convert(name, args[i], f.params[i].typ)
	}
	return invoke(f.callable, f.typ, append(args, launchParam)...)
}

func (p *parser) arguments() []expr {
	p.expect("(")
	var args []expr
	for more := !p.peek().is(")"); more; more = p.accept(",") {
		args = append(args, p.read(p.assignment()))
	}
	p.expect(")")
	return args
}

func invoke(name string, result *ctype, args ...expr) expr {
	return expr{text: name + "(" + strings.Join(textsOf(args), ", ") + ")", typ: result.unqualified()}
}

func textsOf(args []expr) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = arg.text
	}
	return texts
}
