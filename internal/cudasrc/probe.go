package cudasrc

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Sort is what kind of type a value has, or a pointer points at.
type Sort uint8

// The sorts, as probe.h numbers them.
const (
	Unknown Sort = iota
	Integer
	Float
	Vector
	Struct
)

// Param is what the compiler tells about a kernel's parameter. Size and Sort are of a pointer's target.
type Param struct {
	Size           int
	Sort           Sort
	Pointer, Const bool
}

// MaxQuestions is how many kernels one Probe may ask about, since NVRTC stops at a hundred errors.
const MaxQuestions = 40

//go:embed probe.h
var probe string

// Probe gives text to put after a source, which then fails to compile with messages that Answers reads. Only the
// compiler knows a C++ type's size. An error stops it before it generates code, which is most of its work, and a
// question that it cannot answer spoils no other.
func Probe(kernels []Symbol) string {
	text := "\n" + probe
	for i, k := range kernels {
		function := k.Name
		if k.Params != "" {
			function = "(void (*)" + k.Params + ")0"
		}
		text += fmt.Sprintf("gpuyard_ask(%d, %s)\n", i, function)
	}
	return text
}

var answer = regexp.MustCompile(`gpuyard_answer<(\d+)((?:, *\d+)*)>`)

// Answers reads the messages about a Probe into the parameters of each kernel, by its symbol.
func Answers(kernels []Symbol, log string) map[string][]Param {
	answers := map[string][]Param{}
	for _, match := range answer.FindAllStringSubmatch(log, -1) {
		params := []Param{}
		for field := range strings.FieldsSeq(strings.ReplaceAll(match[2], ",", " ")) {
			code, _ := strconv.Atoi(field) // the compiler wrote an int
			params = append(params,
				Param{Size: code / 32, Sort: Sort(code % 8), Pointer: code&8 != 0, Const: code&16 != 0})
		}
		if i, err := strconv.Atoi(match[1]); err == nil && i < len(kernels) {
			answers[kernels[i].Mangled] = params
		}
	}
	return answers
}
