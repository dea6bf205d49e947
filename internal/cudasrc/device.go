package cudasrc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/internal/clc"
)

var (
	constants    = wordSet("const constexpr")
	alwaysUsable = wordSet("constexpr consteval default delete friend typedef using")
	hostWords    = wordSet("__host__ __inline__ __forceinline__ __noinline__ __attribute__ __extension__")
	mutableSpace = wordSet("__device__ __managed__")
	hostSpaces   = wordSet("chrono chrono_literals filesystem literals placeholders string_literals this_thread boost")
)

// isDevice is also true of what starts with a misspelt qualifier, which the compiler must get to see.
func (u *Unit) isDevice(d declaration) bool {
	first := d.tokens[0].text
	return mentions(d.head, u.device) ||
		strings.HasPrefix(first, "__") && strings.HasSuffix(first, "_") && !hostWords[first] && u.macros[first] == nil
}

// isMixed reports whether the source has both kernels and signs of host code. If not, an unknown declaration is more
// likely a mistake than the host's.
func (u *Unit) isMixed() bool {
	kernels, host := false, len(u.hostOnly) > 0
	global := u.macros.leadingTo("__global__")
	for _, f := range u.files {
		kernels = kernels || mentions(f.code, global)
		host = host || slices.ContainsFunc(f.declarations, func(d declaration) bool {
			return u.isHostFunction(d, false) || len(u.hostParts(d)) > 0
		})
	}
	return kernels && host
}

// isHostFunction is also true of a variable that looks like one, unless it is a constant.
func (u *Unit) isHostFunction(d declaration, member bool) bool {
	signature := d.tokens
	if d.body {
		signature = d.head
	}
	return d.function && !u.isDevice(d) && !mentions(signature, alwaysUsable) &&
		(d.body || member || !constants[d.tokens[0].text] && !constants[textAt(d.tokens, 1)])
}

// isRoot is true of what is kept whether or not anything names it.
func (u *Unit) isRoot(d declaration) bool {
	first := d.tokens[0].text
	if d.macro {
		depth := 0
		for _, t := range u.macros[first] {
			depth += t.depthChange()
		}
		return depth != 0 || u.isDevice(d)
	}
	return u.isDevice(d) || first == "using" && textAt(d.tokens, 1) == "namespace" && !mentions(d.tokens, hostSpaces) ||
		d.function && len(d.names) == 0 && !u.isHostFunction(d, false) // a constexpr operator
}

var usableByName = wordSet("const constexpr struct class union enum typedef using namespace concept")

// hostParts gives the tokens of a class's host functions.
func (u *Unit) hostParts(d declaration) (parts []token) {
	for _, member := range d.members {
		if u.isHostFunction(member, true) && (!member.body || !mentions(member.head, wordSet("friend"))) {
			parts = append(parts, member.tokens...)
		} else {
			parts = append(parts, u.hostParts(member)...)
		}
	}
	return parts
}

// reach finds the tokens that device code needs, starting from it and from the names in some more text.
type reach struct {
	*Unit
	byName map[string][]placed
	named  map[string]bool
	kept   map[*file]map[int]bool // by offset
	queue  []string
}

type placed struct {
	declaration
	file *file
}

func (r *reach) name(tokens []token) {
	for i, t := range tokens {
		if before := textAt(tokens, i-1); t.isName() && !r.named[t.text] && before != "." && before != "->" {
			r.named[t.text], r.queue = true, append(r.queue, t.text)
		}
	}
}

func (r *reach) keep(d placed) {
	kept := r.kept[d.file]
	if kept[d.tokens[0].at] {
		return
	}
	host := map[int]bool{}
	for _, t := range r.hostParts(d.declaration) {
		host[t.at] = true
	}
	tokens := slices.DeleteFunc(slices.Clone(d.tokens), func(t token) bool { return host[t.at] })
	for _, t := range tokens {
		kept[t.at] = true
	}
	r.name(tokens)
}

func (r *reach) run(more string) {
	var assertions []placed
	mixed := r.isMixed()
	for _, f := range r.files {
		r.kept[f] = map[int]bool{}
		for _, d := range f.declarations {
			switch {
			case !mixed || r.isRoot(d):
				r.keep(placed{d, f})
			case d.tokens[0].text == "static_assert":
				assertions = append(assertions, placed{d, f})
			case d.macro || mentions(d.head, usableByName) && !r.isHostFunction(d, false):
				for _, name := range d.names {
					r.byName[name] = append(r.byName[name], placed{d, f})
				}
			}
		}
	}
	tokens, _ := lex(more)
	for r.name(tokens); len(r.queue) > 0; r.queue = r.queue[1:] {
		r.name(r.macros[r.queue[0]])
		for _, d := range r.byName[r.queue[0]] {
			r.keep(d)
		}
	}
	for _, d := range assertions {
		unknown := func(t token) bool { return t.isName() && t.text != "sizeof" && !r.named[t.text] }
		if !slices.ContainsFunc(d.tokens[1:], unknown) {
			r.keep(d)
		}
	}
}

// DeviceCode gives the source with spaces in place of all that device code and the instances cannot use: host
// functions and variables, and the types and constants that only they name. The headers are the standard ones, and the
// user's own, likewise cleared and under new names.
func (u *Unit) DeviceCode(instances []string) (text string, headers map[string]string) {
	r := reach{Unit: u, byName: map[string][]placed{}, named: map[string]bool{}, kept: map[*file]map[int]bool{}}
	r.run(strings.Join(instances, " "))
	headers = maps.Clone(standardHeaders())
	for _, name := range u.hostOnly {
		headers[name] = cmp.Or(headers[name], "\n")
	}
	for i, f := range u.files[1:] {
		headers[headerName(i+1)] = clc.Input{Name: clc.PlainName(f.path), Text: r.rewrite(f)}.Standalone()
	}
	return r.rewrite(u.files[0]), headers
}

func headerName(file int) string { return fmt.Sprint("gpuyard-header-", file) }

// edit replaces a part of a text.
type edit struct {
	start, end int
	text       string
}

func (r *reach) rewrite(f *file) string {
	var edits []edit
	for _, in := range f.includes {
		edits = append(edits, edit{in.start, in.end, "<" + headerName(in.file) + ">"})
	}
	for _, d := range f.declarations {
		promote := r.isHostConstant(d)
		for _, t := range d.tokens {
			if !r.kept[f][t.at] {
				blank := " " + strings.Repeat("\n", strings.Count(t.text, "\n"))
				edits = append(edits, edit{t.at, t.at + len(t.text), blank})
			} else if promote && t.text == "const" {
				edits, promote = append(edits, edit{t.at, t.at + len(t.text), "constexpr"}), false
			}
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return a.start - b.start })
	var text strings.Builder
	done := 0
	for _, e := range edits {
		text.WriteString(f.text[done:e.start] + e.text)
		done = e.end
	}
	return text.String() + f.text[done:]
}

var notPlainConstant = wordSet("constexpr extern typedef using template * & ( ::")

// isHostConstant is true of "const float turn = 2 * pi;". Nvcc lets one such constant be made of others, and NVRTC does
// only if they are constexpr.
func (u *Unit) isHostConstant(d declaration) bool {
	return textAt(d.tokens, len(d.head)) == "=" && !u.isDevice(d) && mentions(d.head, constants) &&
		!mentions(d.head, notPlainConstant)
}

// DeviceVariable names a variable that kernels can write, if the source declares any.
func (u *Unit) DeviceVariable() string {
	for _, f := range u.files {
		for _, d := range f.declarations {
			if !d.function && !d.macro && len(d.names) > 0 && mentions(d.head, mutableSpace) &&
				(!mentions(d.head, constants) || mentions(d.head, wordSet("*"))) {
				return d.names[len(d.names)-1]
			}
		}
	}
	return ""
}
