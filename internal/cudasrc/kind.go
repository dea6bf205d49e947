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
	templates                map[string]bool // those whose general form the unit has
	defined                  map[string]bool // variables that are given a value, or are defined outside their class
	// These have member functions, by their memberNames.
	virtual, definedOutside map[string]bool
}

func (u *Unit) facts() facts {
	set := func() map[string]bool { return map[string]bool{} }
	f, declaredVirtual := facts{set(), set(), set(), set(), set(), set()}, set()
	note := func(set map[string]bool, holds bool, names ...string) {
		for _, name := range names {
			set[name] = set[name] || holds
		}
	}
	u.walk(func(d *declaration) {
		note(f.kernels, d.function && mentions(d.head, u.words.kernel), d.name())
		note(f.deviceFunctions, d.function && mentions(d.head, u.words.device), d.name())
		note(f.templates, d.macro || d.tokens[0].text == "template" && !specialisesClass(d), d.names...)
		note(f.defined, d.macro || !d.function && (d.qualified || isInitialised(d)), d.names...)
		note(f.definedOutside, d.qualified, memberNames(d)...)
		note(declaredVirtual, d.function && mentions(d.head, u.words.virtual), virtualName(d))
	})
	u.walk(func(class *declaration) {
		for _, d := range class.members {
			overrides := has(class.head, ":") && declaredVirtual[virtualName(d)]
			note(f.virtual, overrides || mentions(d.head, u.words.virtual), memberNames(d)...)
		}
	})
	return f
}

// memberNames gives "Class::name" for a member function. Outside its class, any name in its head may be the class's.
func memberNames(d *declaration) (names []string) {
	if d.function && d.class != "" {
		return []string{d.class + "::" + virtualName(d)}
	}
	for _, t := range d.head {
		if d.function && d.qualified && t.isName() {
			names = append(names, t.text+"::"+virtualName(d))
		}
	}
	return names
}

func anyIn(set map[string]bool, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return set[name] })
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

// specialisesClass is true of the definition of a class whose name has the arguments of a template.
func specialisesClass(d *declaration) bool {
	at := slices.IndexFunc(d.head, func(t token) bool { return t.text == d.name() })
	return d.braced && d.key != "" && at >= 0 && textAt(d.head, at+1) == "<"
}

func (u *Unit) kindOf(d *declaration, f facts) kind {
	switch {
	case u.isDevice(d):
		return deviceCode
	case d.function:
		if u.isUsableOnDevice(d, f) {
			return common
		}
		return hostFunction
	case !u.isVariable(d):
		return common
	case !mentions(d.head, u.words.constant) || isUndefined(d, f):
		return hostVariable
	}
	return constant
}

// isUsableOnDevice is true of what looks like a function, has no __device__, and yet may be used by device code.
func (u *Unit) isUsableOnDevice(d *declaration, f facts) bool {
	switch definition := textAt(d.tokens, len(d.tokens)-2); {
	case mentions(d.signature(), u.words.usableOnDevice):
		return true
	case d.body == 0 && (definition == "default" || definition == "delete"):
		return true
	case isSpecialisation(d):
		return f.deviceFunctions[d.name()] // it need not say again that it is one
	}
	// "const Grid grid(n);" is a constant.
	return d.body == 0 && d.class == "" && mentions(d.tokens[:min(2, len(d.tokens))], u.words.constant) &&
		!has(d.tokens, "&") && !has(d.tokens, "*")
}

// isUndefined is true of a variable that only another file defines. NVRTC would take it for one whose value is zero.
func isUndefined(d *declaration, f facts) bool {
	return (d.class != "" || has(d.head, "extern")) && !f.defined[d.name()]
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
