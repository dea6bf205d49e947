package cudasrc

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/internal/layout"
)

// Param is what the compiler tells about a kernel's parameter.
type Param struct {
	// Layout is that of the value, or of what the pointer points at, or of its elements if that is an array.
	Layout         *layout.Type
	Pointer, Const bool
}

// MaxQuestions is how many kernels one Probe may ask about, since NVRTC stops at a hundred errors.
const MaxQuestions = 40

// maxMembers bounds the names that are tried on every struct.
const maxMembers = 1000

//go:embed probe.h
var probe string

// Probe asks the compiler about the parameters of some kernels, since only it knows how a C++ type is laid out.
type Probe struct {
	Kernels []Symbol
	Members []string // the names that the members of their structs may have
}

func (p Probe) members() []string { return p.Members[:min(len(p.Members), maxMembers)] }

// Text goes after a source, which then fails to compile with messages that Answers reads. An error stops the compiler
// before it generates code, which is most of its work, and a question that it cannot answer spoils no other.
func (p Probe) Text() string {
	var text, each, all strings.Builder
	for i, name := range p.members() {
		fmt.Fprintf(&text, "\n#undef %s", name)
		fmt.Fprintf(&each, " gpuyard_member(%d, %s)", i+1, name)
		fmt.Fprintf(&all, " + gpuyard_try%d((gpuyard_T *)0)", i+1)
	}
	fmt.Fprintf(&text, "\n#define gpuyard_each_member%s\n#define gpuyard_all_members%s\n%s", &each, &all, probe)
	for i, k := range p.Kernels {
		function := k.Name
		if k.Params != "" {
			function = "(void (*)" + k.Params + ")0"
		}
		fmt.Fprintf(&text, "gpuyard_ask(%d, %s)\n", i, function)
	}
	return text.String()
}

// An answer is the kernel's index, and then for each parameter a number and a type. The number is 0 for a value, 1 for
// a pointer and 2 for one to const. A type is its sort and its size. A vector or an array goes on with its length and
// its elements' type. A struct goes on with each member that was found (its name, counted from 1, its offset and its
// type), and ends with a 0.
const (
	unknownSort = iota
	signedSort
	unsignedSort
	floatSort
	opaqueSort
	vectorSort
	arraySort
	structSort
)

var answerPattern = regexp.MustCompile(`gpuyard_answer<([\dL, ]+)>`)

// Answers reads the compiler's messages into the parameters of each kernel, by its symbol.
func (p Probe) Answers(log string) map[string][]Param {
	answers := map[string][]Param{}
	for _, match := range answerPattern.FindAllStringSubmatch(log, -1) {
		a := answer{members: p.members(), numbers: strings.Split(match[1], ",")}
		kernel, params := a.next(), []Param{}
		for len(a.numbers) > 0 {
			passing := a.next()
			param := Param{Layout: a.nextType(), Pointer: passing > 0, Const: passing == 2}
			for param.Pointer && param.Layout != nil && param.Layout.Kind == layout.Array {
				param.Layout = param.Layout.Elem
			}
			params = append(params, param)
		}
		if kernel < len(p.Kernels) {
			answers[p.Kernels[kernel].Mangled] = params
		}
	}
	return answers
}

// answer is the numbers of one message that are still to be read.
type answer struct{ members, numbers []string }

// next gives 0 past the end.
func (a *answer) next() (n int) {
	if len(a.numbers) > 0 {
		n, _ = strconv.Atoi(strings.Trim(a.numbers[0], "L ")) // the compiler wrote a long
		a.numbers = a.numbers[1:]
	}
	return n
}

func (a *answer) nextType() *layout.Type {
	sort, size := a.next(), a.next()
	t := &layout.Type{Size: size}
	switch sort {
	case signedSort:
		t.Kind, t.Name = layout.Integer, fmt.Sprintf("int%d_t", 8*size)
	case unsignedSort:
		t.Kind, t.Name, t.Unsigned = layout.Integer, fmt.Sprintf("uint%d_t", 8*size), true
	case floatSort:
		t.Kind, t.Name = layout.Float, map[int]string{2: "half", 4: "float", 8: "double"}[size]
	case vectorSort, arraySort:
		if t.Len, t.Elem = a.next(), a.nextType(); t.Elem != nil {
			t.Kind = map[int]layout.Kind{vectorSort: layout.Vector, arraySort: layout.Array}[sort]
		}
	case structSort:
		if t.Fields = a.nextFields(); len(t.Fields) > 0 {
			t.Kind, t.Partial = layout.Struct, true
		}
	}
	if size == 0 {
		return nil
	}
	return t
}

// nextFields leaves out those that overlap, which are an anonymous union's.
func (a *answer) nextFields() (fields []layout.Field) {
	var all []layout.Field
	for name := a.next(); name > 0 && name <= len(a.members); name = a.next() {
		if f := (layout.Field{Name: a.members[name-1], Offset: a.next(), Type: a.nextType()}); f.Type != nil {
			all = append(all, f)
		}
	}
	for _, f := range all {
		if !slices.ContainsFunc(all, func(other layout.Field) bool {
			return other != f && other.Offset < f.Offset+f.Type.Size && f.Offset < other.Offset+other.Type.Size
		}) {
			fields = append(fields, f)
		}
	}
	slices.SortFunc(fields, func(a, b layout.Field) int { return a.Offset - b.Offset })
	return fields
}
