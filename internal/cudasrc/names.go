package cudasrc

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Symbol is a kernel or a variable in a binary.
type Symbol struct {
	Mangled string
	Name    string // as a source spells it, such as "physics::step<float>"
	Params  string // such as "(float*, int)"; empty for a variable, or a kernel that is extern "C"
}

var (
	// kernelSymbol matches a kernel's directive in PTX, and the name of its parameters' section in a cubin.
	kernelSymbol  = regexp.MustCompile(`(?:\.entry\s+|\.nv\.constant0\.)([\w$]+)`)
	mangledSymbol = regexp.MustCompile(`[\s\x00](_Z[\w$]+)`)
	// hiddenScope is where the compiler puts what has internal linkage.
	hiddenScope = regexp.MustCompile(`\(anonymous namespace\)::|\b_INTERNAL_\w+::`)
	// ornament is what two spellings of one name may differ in: spaces, and the suffixes of numbers.
	ornament = regexp.MustCompile(`\s*([^\w\s])\s*|\b(\d+)[uUlL]+\b`)
)

// Kernels lists the kernels in PTX or a cubin.
func Kernels(binary []byte) []Symbol { return symbols(kernelSymbol, binary) }

// MangledVariables lists the variables in PTX or a cubin whose symbols are not their names.
func MangledVariables(binary []byte) []Symbol {
	return slices.DeleteFunc(symbols(mangledSymbol, binary), func(s Symbol) bool { return s.Params != "" })
}

// variableSpace matches a variable's directive in PTX, and the sections for variables in a cubin.
var variableSpace = regexp.MustCompile(`(?m)(?:^|\s)\.(?:global|const)\s|\.nv\.global|\.nv\.constant3`)

// fatBinary starts a container of binaries, which may be compressed.
const fatBinary = "\x50\xed\x55\xba"

// MayHaveVariables is false if a binary is known to have no variable.
func MayHaveVariables(binary []byte) bool {
	return bytes.HasPrefix(binary, []byte(fatBinary)) || variableSpace.Match(binary)
}

func symbols(pattern *regexp.Regexp, binary []byte) (list []Symbol) {
	seen := map[string]bool{}
	for _, match := range pattern.FindAllSubmatch(binary, -1) {
		if mangled := string(match[1]); !seen[mangled] {
			seen[mangled], list = true, append(list, readSymbol(mangled))
		}
	}
	return list
}

func readSymbol(mangled string) Symbol {
	spell := func(options ...demangle.Option) string {
		return hiddenScope.ReplaceAllString(demangle.Filter(mangled, append(options, demangle.MaxLength(16))...), "")
	}
	s := Symbol{Mangled: mangled, Name: spell(demangle.NoParams)}
	if _, params, found := strings.Cut(spell(), s.Name+"("); found {
		s.Params = "(" + params
	}
	return s
}

// Matching gives the symbols that a name may mean. The name of an overloaded kernel can end in its parameters' types.
func Matching(list []Symbol, name string) []Symbol {
	plain := func(text string) string {
		return strings.TrimPrefix(ornament.ReplaceAllString(strings.TrimSpace(text), "$1$2"), "::")
	}
	if at := slices.IndexFunc(list, func(s Symbol) bool { return s.Mangled == name }); at >= 0 {
		return list[at : at+1]
	}
	name = plain(name)
	return slices.DeleteFunc(slices.Clone(list), func(s Symbol) bool {
		return plain(s.Name) != name && plain(s.Name+s.Params) != name
	})
}
