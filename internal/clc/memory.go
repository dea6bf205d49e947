package clc

import (
	"fmt"
	"regexp"
	"strings"
)

// vectorAccess has vloadn and vstoren, which need only their components' alignment.
func (p *parser) vectorAccess(name token) func([]expr) expr {
	digits, store := strings.CutPrefix(name.text, "vstore")
	n := vectorLengths[strings.TrimPrefix(digits, "vload")]
	if n == 0 {
		return nil
	}
	return func(args []expr) expr {
		offset, pointer := p.accessed(name, args, store)
		elem := pointer.typ.elem.unqualified()
		if elem.kind == halfKind {
			refuseHalf(name)
		}
		if !elem.isNumber() || same(elem, boolType) {
			badArguments(name, args)
		}
		t, place := vectorOf(elem, n), fmt.Sprintf("b[a * %d + #]", n)
		if store {
			return p.apply(voidType, joinLanes(t, place+" = c@;", " "), offset, pointer, p.convert(name, args[0], t))
		}
		return p.apply(t, perLane(t, place), offset, pointer)
	}
}

// accessed checks and gives the last two arguments of a load or a store.
func (p *parser) accessed(name token, args []expr, store bool) (offset, pointer expr) {
	wantArguments(name, args, 2+int(truth(store)))
	pointer = args[len(args)-1]
	if pointee(name, pointer.typ).readOnly() && store {
		badArguments(name, args)
	}
	return p.convert(name, args[len(args)-2], ulongType), pointer
}

var halfAccessName = regexp.MustCompile(`^v(load|store)(a?)_half(2|3|4|8|16|)(?:_rt([ezpn]))?$`)

// ptxRounding has PTX's word for the last letter of each rounding suffix.
var ptxRounding = map[string]string{"": "rn", "e": "rn", "z": "rz", "p": "rp", "n": "rm"}

// halfAccess has vload_half, vstore_half and their kin. The aligned ones treat three components as they do four.
func (p *parser) halfAccess(name token) func([]expr) expr {
	parts := halfAccessName.FindStringSubmatch(name.text)
	if parts == nil || parts[1] == "load" && parts[4] != "" {
		return nil
	}
	store, aligned, n := parts[1] == "store", parts[2] != "", max(vectorLengths[parts[3]], 1)
	return func(args []expr) expr {
		offset, pointer := p.accessed(name, args, store)
		unit, place := ushortType, fmt.Sprintf("b[a * %d + #]", n)
		if aligned {
			unit, place = vectorOf(ushortType, n), "b[a]@"
		}
		pointer = p.convert(name, pointer, pointerTo(unit)) // Drivers only warn of a pointer to another type.
		t := vectorOf(floatType, n)
		if !store {
			widen := p.helper(floatType, []*ctype{ushortType}, oneInstruction("cvt.f32.f16", floatType, ushortType))
			return p.apply(t, perLane(t, widen+"("+place+")"), offset, pointer)
		}
		if same(args[0].typ.lane(), doubleType) {
			t = vectorOf(doubleType, n)
		}
		instruction := fmt.Sprintf("cvt.%s.f16.f%d", ptxRounding[parts[4]], 8*t.lane().bytes)
		narrow := p.helper(ushortType, []*ctype{t.lane()}, oneInstruction(instruction, ushortType, t.lane()))
		body := joinLanes(t, place+" = "+narrow+"(c@);", " ")
		return p.apply(voidType, body, offset, pointer, p.convert(name, args[0], t))
	}
}

// groupCopy shares the elements out among the group's items. The strides are those of a and of b.
const groupCopy = "for (unsigned long long i = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; " +
	"i < c; i += blockDim.x * blockDim.y * blockDim.z) a[i * d] = b[i * e]; return f;"

// asyncCopy has the copies between global and local memory. Each item does its share at once, so waiting is a barrier.
func (p *parser) asyncCopy(name token) func([]expr) expr {
	switch strided := name.is("async_work_group_strided_copy"); {
	case name.is("wait_group_events") || name.is("prefetch"):
		body := map[string]string{"wait_group_events": "__syncthreads();", "prefetch": ";"}[name.text]
		return func(args []expr) expr {
			wantArguments(name, args, 2)
			if !args[0].typ.isScalar() || !args[1].typ.isScalar() {
				badArguments(name, args)
			}
			return p.apply(voidType, body, args...)
		}
	case strided || name.is("async_work_group_copy"):
		return func(args []expr) expr { return p.copyAsGroup(name, args, strided) }
	}
	return nil
}

func (p *parser) copyAsGroup(name token, args []expr, strided bool) expr {
	wantArguments(name, args, 4+int(truth(strided)))
	to, from, event := args[0], args[1], args[len(args)-1]
	elem := pointee(name, to.typ)
	inwards := to.typ.pointsInto(localSpace) && from.typ.pointsInto(globalSpace)
	outwards := to.typ.pointsInto(globalSpace) && from.typ.pointsInto(localSpace)
	if !inwards && !outwards || !same(to.typ, from.typ) || elem.readOnly() || !event.typ.isScalar() ||
		!elem.lane().isNumber() && elem.kind != halfKind {
		badArguments(name, args)
	}
	strides := []expr{integer(ulongType, 1), integer(ulongType, 1)}
	if strided {
		strides[truth(inwards)] = p.convert(name, args[3], ulongType)
	}
	plain := pointerTo(elem.unqualified())
	event = expr{text: widened + "(" + event.text + ")", typ: ulongType} // It may be NULL.
	return p.apply(ulongType, groupCopy, p.convert(name, to, plain), p.convert(name, from, plain),
		p.convert(name, args[2], ulongType), strides[0], strides[1], event)
}
