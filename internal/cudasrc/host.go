package cudasrc

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// hostCode decides what to take out of a source that NVRTC refuses. What is left is compiled with every function taken
// as a device function. So a host function keeps its declaration, and with it its part in layouts, overloading and
// lookup, and loses only its body. Whatever else goes, goes in one of two ways:
//
//   - A variable or a host function gives way to a deleted function of its name. That hides what it hid, and any use
//     of it is an error.
//   - Anything else goes only if the compiler has rejected it and device code cannot name it.
type hostCode struct {
	*reach
	facts
	// mixed means that the source has both kernels and signs of host code. If not, a declaration that the compiler
	// rejects is more likely a mistake than the host's.
	mixed bool
	// removed has the declarations that are left out, with the compiler's error for those that it rejected.
	removed map[*declaration]string
}

func newHostCode(u *Unit, instances []string) *hostCode {
	h := &hostCode{facts: u.facts(), removed: map[*declaration]string{}}
	kinds, hostFunctions := map[*declaration]kind{}, map[string]bool{}
	u.walk(func(d *declaration) {
		if kinds[d] = u.kindOf(d, h.facts); kinds[d] == hostFunction {
			hostFunctions[d.name()] = true
		}
	})
	h.reach = newReach(u, kinds, strings.Join(instances, " "))
	h.mixed = (len(u.hostOnly) > 0 || len(hostFunctions) > 0) &&
		slices.ContainsFunc(u.files, func(f *file) bool { return mentions(f.code, u.words.kernel) })
	u.walk(func(d *declaration) {
		if !h.needed[d] && h.mustGo(d, hostFunctions) {
			h.removed[d] = ""
		}
	})
	return h
}

// mustGo is true of what the compiler would wrongly accept, or would reject only in its last pass.
func (h *hostCode) mustGo(d *declaration, hostFunctions map[string]bool) bool {
	switch h.kinds[d] {
	case hostVariable:
		// A static member that stays for the sake of sizeof or decltype keeps its definition.
		return (h.mixed || isUndefined(d, h.facts)) && (!d.qualified || !h.examined[d.name()])
	case constant:
		return h.mixed && d.class == "" && mentions(d.tokens[len(d.head):], hostFunctions) // a table of them
	case hostFunction:
		return h.mixed && h.isUncallable(d)
	}
	return false
}

// isUncallable is true of main, and of a host function that would make a kernel's name ambiguous.
func (h *hostCode) isUncallable(d *declaration) bool {
	return d.class == "" && !d.qualified && (d.name() == "main" || h.kernels[d.name()])
}

// unknownCondition gives an error's text if device code depends on a macro of a header that is taken as empty.
func (h *hostCode) unknownCondition() string {
	for _, macro := range slices.Sorted(maps.Keys(h.libraryMacros)) {
		for _, header := range h.hostOnly {
			if macro != "" && h.macros[macro] == nil && strings.HasPrefix(header, versionMacros[macro]) {
				return fmt.Sprintf("device code depends on a test of %s, which <%s> may define; that header is for "+
					"host code and is not read, so give the macro in Source.Defines", macro, header)
			}
		}
	}
	return ""
}

// reject takes in an error in a range of a file, and reports whether anything more is left out for it.
func (h *hostCode) reject(list []*declaration, start, end int, why string) (progress bool) {
	for _, d := range list {
		if _, gone := h.removed[d]; gone || !d.covers(start, end) {
			continue
		}
		if h.mentioned[d.name()] && strings.Contains(why, "referenced but not defined") {
			continue // device code may call it, and without it would call another overload
		}
		if specialisesClass(d) && !h.templates[d.name()] && start > d.head[len(d.head)-1].end() && !h.needed[d] {
			continue // the compiler knows the template, so it is the toolkit's, whose own code may use this
		}
		if !h.needed[d] || h.kinds[d] == constant && d.class == "" && !d.qualified {
			h.removed[d], progress = why, true
		} else if h.reject(d.members, start, end, why) {
			progress = true
		}
	}
	return progress
}

// change is a run of tokens that is left out, and the text that stands in the place of its last token.
type change struct {
	tokens []token
	text   string
}

// outsideAnyBlock is an empty declaration that only a namespace can hold. It goes with each change there, so that the
// build fails if macros have hidden from the parser that the place is within a class or a function.
const outsideAnyBlock = `extern "C++" {}`

// trap is the body of a virtual host function. It needs one, since a kernel that makes an object needs every entry of
// its class's table of virtual functions.
const trap = "{ __trap(); }"

// changes lists those for some declarations, in order.
func (h *hostCode) changes(list []*declaration) (changes []change) {
	for _, d := range list {
		check := outsideAnyBlock
		if d.class != "" {
			check = ""
		}
		switch _, gone := h.removed[d]; {
		case gone:
			changes = append(changes, change{d.tokens, h.placeholder(d) + check})
		case h.kinds[d] == constant && needsConstexpr(d):
			if at := slices.IndexFunc(d.head, func(t token) bool { return t.text == "const" }); at >= 0 {
				changes = append(changes, change{d.head[at : at+1], "constexpr"})
			}
		case h.isVirtualWithNoBody(d):
			changes = append(changes, change{d.tokens[len(d.tokens)-1:], trap})
		case !h.losesBody(d):
			changes = append(changes, h.changes(d.members)...)
		case anyIn(h.virtual, memberNames(d)):
			changes = append(changes, change{d.tokens[d.body:], trap + check})
		case d.qualified && !isSpecialisation(d):
			changes = append(changes, change{d.tokens, check}) // its class or its namespace has the declaration
		default:
			changes = append(changes, change{d.tokens[d.body:], ";" + check})
		}
	}
	return changes
}

// isVirtualWithNoBody is true of a virtual host function that only another file defines.
func (h *hostCode) isVirtualWithNoBody(d *declaration) bool {
	return h.kinds[d] == hostFunction && d.class != "" && d.body == 0 && anyIn(h.virtual, memberNames(d)) &&
		!anyIn(h.definedOutside, memberNames(d)) && !isInitialised(d) && d.tokens[len(d.tokens)-1].text == ";"
}

// losesBody is false for an empty body, since a class needs an empty constructor to be the type of a __device__
// variable. It is also false if device code may ask for the type that the body gives.
func (h *hostCode) losesBody(d *declaration) bool {
	empty := textAt(d.tokens, d.body+1) == "}" && !d.includes
	givesType := has(d.head, "auto") && (h.needed[d] || has(d.head, "operator"))
	return h.mixed && h.kinds[d] == hostFunction && d.body > 0 && !empty && !givesType
}

// placeholder stands for a declaration that is left out. Its parameter makes it differ from every other.
func (h *hostCode) placeholder(d *declaration) (text string) {
	kind, parameter := h.kinds[d], fmt.Sprintf("(%s<%d>)", hostCodeType, d.number)
	switch {
	case kind == common || d.qualified || has(d.head, "friend") || kind == hostFunction && h.isUncallable(d):
		return ""
	case isConstructor(d):
		return d.class + parameter + ";"
	case d.class != "" && mentions(d.head, h.words.virtual):
		text = fmt.Sprintf("virtual void %s_%d() {} ", hostCodeType, d.number)
	}
	names := d.names
	if d.function {
		names = []string{d.name()}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if h.mentioned[name] && h.macros[name] == nil {
			if d.class == "" {
				text += `extern "C++" `
			}
			text += "void " + name + parameter + " = delete; "
		}
	}
	return text
}

// hostCodeType is a template that the header gpuyard-nvcc declares.
const hostCodeType = "gpuyard_host_code"
