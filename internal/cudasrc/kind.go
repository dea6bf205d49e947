package cudasrc

import (
	"slices"
	"strings"
)

// kind is what a declaration's shape says about who can use it.
type kind uint8

const (
	// common is what host and device code may both use, such as a type or a constexpr function. It is also whatever
	// is not understood.
	common kind = iota
	deviceCode
	hostFunction
	hostVariable
	constant // a variable that is const or constexpr, and is no template
)

// facts is what the whole of a unit says about names.
type facts struct {
	kernels, deviceFunctions map[string]bool
	virtual                  map[string]bool // "~" stands for the destructors
	defined                  map[string]bool // variables that are given a value, or are defined outside their class
	definedOutside           map[string]bool // member functions, as "Class::name"
}

func (u *Unit) facts() facts {
	set := func() map[string]bool { return map[string]bool{} }
	f := facts{set(), set(), set(), set(), set()}
	u.walk(func(d *declaration) {
		for _, name := range d.names {
			f.defined[name] = f.defined[name] || d.macro || !d.function && (d.qualified || isInitialised(d))
		}
		if name := d.name(); d.function {
			f.kernels[name] = f.kernels[name] || mentions(d.head, u.words.kernel)
			f.deviceFunctions[name] = f.deviceFunctions[name] || mentions(d.head, u.words.device)
			f.virtual[virtualName(d)] = f.virtual[virtualName(d)] || mentions(d.head, u.words.virtual)
		}
		for _, t := range d.head {
			if d.function && d.qualified && t.isName() { // any of these may be its class
				f.definedOutside[t.text+"::"+virtualName(d)] = true
			}
		}
	})
	return f
}

func isInitialised(d *declaration) bool { return len(d.head) < len(d.tokens) }

func isDestructor(d *declaration) bool  { return d.name() != "" && has(d.head, "~") }
func isConstructor(d *declaration) bool { return d.function && d.class != "" && d.name() == d.class }

// virtualName is what a function has in common with those that it may override.
func virtualName(d *declaration) string {
	if isDestructor(d) {
		return "~"
	}
	return d.name()
}

// isSpecialisation is true of what starts with "template <>".
func isSpecialisation(d *declaration) bool {
	return d.tokens[0].text == "template" && textAt(d.tokens, 2) == ">"
}

func (u *Unit) kindOf(d *declaration, f facts) kind {
	switch {
	case u.isDevice(d):
		return deviceCode
	case d.function:
		// A specialisation of a device function need not say again that it is one.
		if mentions(d.signature(), u.words.usableOnDevice) || isSpecialisation(d) && f.deviceFunctions[d.name()] ||
			d.body == 0 && d.class == "" && u.isConstant(d) && !has(d.tokens, "&") && !has(d.tokens, "*") {
			return common
		}
		return hostFunction
	case !u.isVariable(d):
		return common
	case !u.isConstant(d) || isUndefined(d, f):
		return hostVariable
	}
	return constant
}

// isUndefined is true of a variable that only another file defines. NVRTC would take it for one whose value is zero.
func isUndefined(d *declaration, f facts) bool {
	return (d.class != "" || has(d.head, "extern")) && !f.defined[d.name()]
}

// isConstant is also true of "const Grid grid(n);", which looks like a function.
func (u *Unit) isConstant(d *declaration) bool {
	if d.function {
		return mentions(d.tokens[:min(2, len(d.tokens))], u.words.constant)
	}
	return mentions(d.head, u.words.constant)
}

var hostWords = wordSet("__host__ __inline__ __forceinline__ __noinline__ __attribute__ __extension__")

// isDevice is also true of what starts with a misspelt qualifier, which the compiler must get to see.
func (u *Unit) isDevice(d *declaration) bool {
	first := d.tokens[0].text
	if strings.HasPrefix(first, "__") && strings.HasSuffix(first, "_") && !hostWords[first] && u.macros[first] == nil {
		return true
	}
	for at := 0; at < len(d.tokens); at++ {
		if u.words.device[d.tokens[at].text] {
			return true
		}
		// A class may have device members, and a host function device lambdas.
		if d.tokens[at].text == "{" && (d.function || d.key != "") {
			end := groupEnd(d.tokens, at)
			if slices.ContainsFunc(d.tokens[at:end], func(t token) bool { return t.inert && u.words.device[t.text] }) &&
				d.function {
				return true // one branch of a condition has another head for it
			}
			at = end - 1
		}
	}
	return false
}

// isVariable is true only of what certainly declares variables and nothing else. Of a class's members, only the static
// ones count.
func (u *Unit) isVariable(d *declaration) bool {
	if d.macro || d.braced || len(d.names) == 0 || len(d.tokens) < 3 || d.tokens[len(d.tokens)-1].text != ";" ||
		mentions(d.head, u.words.notVariable) || d.class != "" && !has(d.head, "static") {
		return false
	}
	if d.key == "" {
		return true
	}
	// "struct timeval start;" is a variable, and "struct Later;" is not.
	at := slices.IndexFunc(d.tokens, func(t token) bool { return t.text == d.key })
	tag, next := textAt(d.tokens, at+1), textAt(d.tokens, at+2)
	return !classKeys[tag] && !attributes[tag] && u.macros[tag] == nil && !afterName[next] && next != "::"
}

// takesNoRoom is true of a member that has no part in its class's layout.
func takesNoRoom(d *declaration) bool {
	return d.function || !d.macro && !d.braced && mentions(d.head, wordSet("static typedef using friend"))
}

var notPlainConstant = wordSet("constexpr extern * & ( ::")

// needsConstexpr is true of "const float turn = 2 * pi;". Nvcc lets one such constant be made of others, and NVRTC does
// only if they are constexpr.
func needsConstexpr(d *declaration) bool {
	return d.class == "" && textAt(d.tokens, len(d.head)) == "=" && !mentions(d.head, notPlainConstant)
}
