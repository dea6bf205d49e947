package cudasrc

import (
	"cmp"
	"slices"
	"strings"
)

// macros holds every body that each macro has anywhere. No macro's is nil.
type macros map[string][]token

func (m macros) define(name string, body []token) {
	m[name] = append(append(m[name], token{}), body...)
}

// macroBody gives what follows the name and the parameters in a definition. A parameter names nothing in the program,
// so its uses are made nameless.
func macroBody(definition []token) []token {
	if textAt(definition, 1) != "(" || definition[1].at != definition[0].end() {
		return definition[1:]
	}
	end := groupEnd(definition, 1)
	body := slices.Clone(definition[end:])
	for i, t := range body {
		if t.isName() && has(definition[1:end], t.text) {
			body[i].text = ""
		}
	}
	return body
}

// leadingTo gives the words, and the macros that may expand to any of them.
func (m macros) leadingTo(words string) map[string]bool {
	set := wordSet(words)
	for known := 0; known != len(set); {
		known = len(set)
		for name, body := range m {
			if !set[name] && mentions(body, set) {
				set[name] = true
			}
		}
	}
	return set
}

// withBodies gives the tokens, followed by the bodies of the macros that they may expand through.
func (m macros) withBodies(tokens []token) []token {
	all, seen := slices.Clone(tokens), map[string]bool{}
	for i := 0; i < len(all); i++ {
		if name := all[i].text; m[name] != nil && !seen[name] {
			seen[name], all = true, append(all, m[name]...)
		}
	}
	return all
}

// markBraces notes which tokens are macros that open or close a block other than a namespace.
func (m macros) markBraces(code []token, words *vocabulary) {
	known := map[string]int{}
	var braces func(name string) int
	braces = func(name string) int {
		depth, seen := known[name]
		if !seen && m[name] != nil {
			known[name] = 0 // a macro does not expand within itself
			for _, t := range m[name] {
				depth += t.depthChange() + braces(t.text)
			}
			if depth = cmp.Compare(depth, 0); words.opensScope(name) {
				depth = 0
			}
			known[name] = depth
		}
		return depth
	}
	for i, t := range code {
		code[i].braces = braces(t.text)
	}
}

// setsPacking reports whether the tokens may expand to a _Pragma that bears on the layout of later structs.
func (m macros) setsPacking(tokens []token) bool {
	return slices.ContainsFunc(m.withBodies(tokens), func(t token) bool {
		return t.text == "pack" || strings.HasPrefix(strings.TrimLeft(t.text, `" `), "pack") && t.text[0] == '"'
	})
}

// vocabulary has the words that tell what a declaration is. Each set also has the macros that may expand to its words.
type vocabulary struct {
	device, kernel map[string]bool
	statement      map[string]bool // it may end a declaration
	scope          map[string]bool // it may open a namespace or an extern "C" block
	opensBlock     map[string]bool // the braces that follow it are not a function's
	constant       map[string]bool
	usableOnDevice map[string]bool // a function that has it needs no __device__
	notVariable    map[string]bool
	template       map[string]bool
	virtual        map[string]bool
	unevaluated    map[string]bool // its operand may name host code
	pragma         map[string]bool
	attribute      map[string]bool
	layout         map[string]bool // an attribute that has it changes a layout
}

func (m macros) vocabulary() *vocabulary {
	return &vocabulary{
		device: m.leadingTo(`__global__ __device__ __constant__ __shared__ __managed__ _CCCL_DEVICE
			_CCCL_HOST_DEVICE`),
		kernel:         m.leadingTo("__global__"),
		statement:      m.leadingTo("; { }"),
		scope:          m.leadingTo("namespace extern"),
		opensBlock:     m.leadingTo("struct class union enum namespace"),
		constant:       m.leadingTo("const constexpr"),
		usableOnDevice: m.leadingTo("constexpr consteval typedef using"),
		notVariable:    m.leadingTo("template typedef using namespace friend static_assert asm"),
		template:       m.leadingTo("template"),
		virtual:        m.leadingTo("virtual override"),
		unevaluated:    m.leadingTo("sizeof decltype typeof __typeof__ noexcept alignof __alignof__ requires"),
		pragma:         m.leadingTo("_Pragma"),
		attribute:      m.leadingTo("__attribute__ __align__"),
		layout:         m.leadingTo("packed __packed__ aligned __aligned__ __align__"),
	}
}

func (v *vocabulary) opensScope(name string) bool { return v.scope[name] && !v.device[name] }

func mentions(tokens []token, words map[string]bool) bool {
	return slices.ContainsFunc(tokens, func(t token) bool { return words[t.text] })
}

func has(tokens []token, word string) bool {
	return slices.ContainsFunc(tokens, func(t token) bool { return t.text == word })
}
