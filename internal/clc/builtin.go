package clc

import "strings"

// builtIn reads a call of a function that the source has not declared.
func (p *parser) builtIn(name token) expr {
	switch {
	case name.is("printf"):
		return p.printf(name)
	case compilerBuiltIns[name.text]:
		return p.compilerBuiltIn(name)
	}
	call := p.findBuiltIn(name)
	if call == nil {
		undeclared(name, "%v is not declared, and is not a built-in function")
	}
	return call(p.arguments())
}

// findBuiltIn gives nil if there is no function of the name.
func (p *parser) findBuiltIn(name token) func([]expr) expr {
	for _, family := range []func(token) func([]expr) expr{
		p.workItem, p.workDimensions, p.synchronisation, p.atomic, p.floatAtomic, p.formula, p.geometric, p.relational,
		p.shuffle, p.conversion, p.vectorAccess, p.halfAccess, p.asyncCopy,
	} {
		if call := family(name); call != nil {
			return call
		}
	}
	return nil
}

func wantArguments(name token, args []expr, count int) {
	if len(args) != count {
		fail(name, "%v takes %d arguments, not %d", name, count, len(args))
	}
}

func badArguments(name token, args []expr) { fail(name, "%v cannot take %v", name, typesOf(args)) }

// apply calls a helper with this body.
func (p *parser) apply(result *ctype, body string, args ...expr) expr {
	return invoke(p.helper(result, typesOf(args), body), result, args...)
}

const widened = "(unsigned long long)"

func (p *parser) synchronisation(name token) func([]expr) expr {
	body := "__syncthreads();"
	switch name.text {
	case "barrier", "work_group_barrier":
	case "mem_fence", "read_mem_fence", "write_mem_fence":
		body = "if (a & 2) __threadfence(); else __threadfence_block();"
	default:
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, 1)
		return p.apply(voidType, body, p.convert(name, args[0], uintType))
	}
}

// atomics has each operation's call, in which a is the pointer.
var atomics = map[string]string{
	"add": "atomicAdd(a, b)", "sub": "atomicAdd(a, 0 - ($W)b)", "xchg": "atomicExch(a, b)",
	"inc": "atomicAdd(a, ($W)1)", "dec": "atomicAdd(a, ($W)-1)", "cmpxchg": "atomicCAS(a, b, c)",
	"min": "atomicMin(a, b)", "max": "atomicMax(a, b)",
	"and": "atomicAnd(a, b)", "or": "atomicOr(a, b)", "xor": "atomicXor(a, b)",
}

func (p *parser) atomic(name token) func([]expr) expr {
	prefix, op, _ := strings.Cut(name.text, "_")
	call, found := atomics[op]
	if !found || prefix != "atomic" && prefix != "atom" {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, 1+strings.Count(call, "b)")+2*strings.Count(call, "c)"))
		target := pointee(name, args[0].typ)
		if target.readOnly() || target.bytes < 4 || target.kind != integerKind && (op != "xchg" || target.bytes != 4) {
			badArguments(name, args)
		}
		// CUDA has most 64-bit operations only for unsigned words.
		word := target.unqualified()
		if word.kind == integerKind && op != "min" && op != "max" {
			word = integerOf(word.bytes, false)
		}
		args[0] = p.convert(name, args[0], pointerTo(word))
		for i := 1; i < len(args); i++ {
			args[i] = p.convert(name, p.convert(name, args[i], target), word)
		}
		return p.apply(target, strings.ReplaceAll(call, "$W", word.cuda), args...)
	}
}

// addDoubles has no instruction before sm_60.
const addDoubles = `
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
unsigned long long old, seen = __double_as_longlong(*a);
do seen = atomicCAS((unsigned long long *)a, old = seen, __double_as_longlong(__longlong_as_double(seen) + b));
while (seen != old);
return __longlong_as_double(old);
#else
return atomicAdd(a, b);
#endif
`

func (p *parser) floatAtomic(name token) func([]expr) expr {
	if !name.is(AtomicAdd) {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, 2)
		target, body := pointee(name, args[0].typ), "atomicAdd(a, b)"
		if target.kind != floatKind || target.readOnly() || target.space == privateSpace {
			badArguments(name, args)
		}
		if target.bytes == 8 {
			body = addDoubles
		}
		pointer := p.convert(name, args[0], pointerTo(target.unqualified()))
		return p.apply(target, body, pointer, p.convert(name, args[1], target))
	}
}
