package clc

import "strings"

var (
	heeded = wordSet("aligned packed reqd_work_group_size opencl_unroll_hint ext_vector_type overloadable")
	// hints are attributes that cannot change a result.
	hints = wordSet(`always_inline noinline unused used const pure nosvm work_group_size_hint vec_type_hint endian
		fallthrough noreturn nothrow cold hot flatten deprecated visibility warn_unused_result nonnull convergent
		noduplicate optnone nodebug artificial gnu_inline internal_linkage assume_aligned align_value may_alias
		intel_reqd_sub_group_size amdgpu_flat_work_group_size amdgpu_waves_per_eu amdgpu_num_sgpr amdgpu_num_vgpr`)
)

type attributes struct {
	aligned      int64
	packed       bool
	overloadable bool
	lanes        int
	group        [3]int
	unroll       string
}

const (
	maxAlignment = 4096
	// defaultAlignment is what aligned means with no argument, to clang for GPUs and for x86.
	defaultAlignment = 16
)

// attributes reads any that come next, and reports whether there was one.
func (p *parser) attributes(into *attributes) (found bool) {
	for p.accept("__attribute__") || p.accept("__attribute") {
		found = true
		p.expect("(")
		p.expect("(")
		for more := true; more && !p.peek().is(")"); more = p.accept(",") {
			p.attribute(p.next(), into)
		}
		p.expect(")")
		p.expect(")")
	}
	return found
}

func (p *parser) attribute(name token, into *attributes) {
	switch word := strings.Trim(name.text, "_"); {
	case word == "packed":
		into.packed = true
	case word == "overloadable":
		into.overloadable = true
	case word == "aligned" && !p.peek().is("("):
		into.aligned = max(into.aligned, defaultAlignment)
	case word == "aligned":
		into.aligned = max(into.aligned, p.alignas(name))
	case word == "ext_vector_type":
		into.lanes = p.positiveArguments(name, 1)[0]
	case word == "reqd_work_group_size":
		into.group = [3]int(p.positiveArguments(name, 3))
	case word == "opencl_unroll_hint":
		into.unroll = "#pragma unroll"
		if p.peek().is("(") {
			into.unroll += " " + integer(intType, int64(p.positiveArguments(name, 1)[0])).text
		}
	case !hints[word]:
		refuse(name, "the attribute "+name.String())
	case p.peek().is("("):
		p.skipGroup("(", ")")
	}
}

// alignas reads a number of bytes, or a type that has them, in parentheses.
func (p *parser) alignas(name token) int64 {
	if p.startsType(p.second()) {
		return p.measured().align()
	}
	bytes := int64(p.positiveArguments(name, 1)[0])
	if bytes != lowestBit(bytes) || bytes > maxAlignment {
		fail(name, "an alignment is a power of two up to %d, not %d", maxAlignment, bytes)
	}
	return bytes
}

func (p *parser) positiveArguments(name token, count int) []int {
	values := make([]int, count)
	p.expect("(")
	for i := range values {
		if i > 0 {
			p.expect(",")
		}
		value := p.constant()
		if value < 1 || value > 1<<20 {
			fail(name, "%d is out of range for %s", value, name.text)
		}
		values[i] = int(value)
	}
	p.expect(")")
	return values
}
