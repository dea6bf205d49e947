package clc

import (
	"errors"
	"regexp"
)

// What the subset lacks must not stop the kernels that never reach it. So a refusal ends only the program's declaration
// in which it is met. The names that were being declared keep it, and raise it again wherever they are used.

var (
	lackedWords = wordSet(`half2 half3 half4 half8 half16 image1d_t image1d_array_t image1d_buffer_t image2d_t
		image2d_array_t image3d_t sampler_t queue_t ndrange_t clk_event_t reserve_id_t pipe generic __generic
		read_only __read_only write_only __write_only read_write __read_write _Complex _Atomic`)
	// lackedName matches the families of names that images, OpenCL 2 and vendors' extensions add.
	lackedName = regexp.MustCompile(`^__|^image.*_t$|_(pipe|event)$|` +
		`^(CLK|ATOMIC|memory|atomic|work_group|sub_group|get|to|enqueue|ndrange|intel|amd|arm|qcom|bit|dot)_|` +
		`^(bitfield|read_image|write_image|as_half|convert_half)`)
)

// undeclared refuses a name that an OpenCL driver may know, and fails on any other with the message.
func undeclared(name token, message string) {
	if lackedName.MatchString(name.text) {
		refuse(name, name.text)
	}
	fail(name, message, name)
}

func refuseHalf(at token) {
	refuse(at, "half other than through vload_half and vstore_half (cl_khr_fp16)")
}

func (p *parser) program() {
	p.code = &p.globals
	for p.peek().kind != endToken {
		if p.accept(";") {
			continue
		}
		start := p.at
		if fault, failed := errors.AsType[*Error](catch(p.declaration)); failed {
			if !fault.lacking && !p.outline {
				panic(fault)
			}
			p.at = start
			p.abandon(fault)
		}
	}
}

// abandon passes over the declaration that was refused, and undoes what reading it had begun.
func (p *parser) abandon(refusal *Error) {
	for len(p.symbols.added) > 1 {
		p.closeScope()
	}
	for _, r := range p.unfinished {
		r.refusal = refusal
	}
	f := p.current
	p.current, p.code, p.unfinished, p.static, p.depth = nil, &p.globals, nil, false, 0
	names, definesKernel := p.skipDeclaration(refusal)
	if f != nil {
		f.refusal = refusal
		return
	}
	for _, name := range names {
		p.symbols.visible[name.text] = &symbol{kind: refusedSymbol, refusal: refusal, level: 1}
		for _, declared := range p.overloads[name.text] {
			if !declared.defined {
				declared.refusal = refusal
			}
		}
	}
	if definesKernel && len(names) > 0 {
		kernel := &function{declarator: declarator{name: names[0]}, isKernel: true, defined: true, refusal: refusal}
		p.functions = append(p.functions, kernel)
	}
}

// takesOperand has the words whose parentheses are no function's.
var takesOperand = wordSet("__attribute__ __attribute _Alignas typeof __typeof __typeof__ asm __asm __asm__")

// skipDeclaration finds a declaration's end, and the names that it declares, from its brackets alone.
func (p *parser) skipDeclaration(refusal *Error) (names []token, definesKernel bool) {
	var last token // It is a declared name if the right token follows.
	isKernel, inValue, isFunction := false, false, false
	for {
		t, length := p.peek(), groupLength(p.tokens[p.at:])
		if t.kind == endToken || length == 0 {
			panic(refusal) // The brackets do not match, so nothing after them can be read.
		}
		group := p.tokens[p.at : p.at+length]
		p.at += length
		switch {
		case takesOperand[t.text] && p.peek().is("("):
			p.at += groupLength(p.tokens[p.at:])
			continue
		case inValue:
		case t.is("(") && group[1].is("*") && group[2].kind == nameToken:
			names = append(names, group[2])
		case t.is("(") && length == 3 && group[1].kind == nameToken && p.peek().is("("):
			names, isFunction = append(names, group[1]), true // Parentheses keep a macro of the name off it.
		case endsName[t.text] && last.kind == nameToken && !isReserved(last):
			names, isFunction = append(names, last), t.is("(")
		case t.is("{") && isFunction:
			return names, isKernel
		}
		if t.is(";") {
			return names, false
		}
		last, isKernel = t, isKernel || t.is("kernel") || t.is("__kernel")
		inValue = t.is("=") || inValue && !t.is(",")
	}
}
