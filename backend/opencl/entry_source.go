//go:build cgo && unix

package opencl

// #include "api.h"
import "C"

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// surplusPrelude goes ahead of a source that has a kernel which ignores groups.
//
//go:embed surplus.cl
var surplusPrelude string

// An entry's last parameter is an array of words. The first four are the size of the range along each dimension, and
// whether any has a surplus. An offset follows for each global pointer.
const rangeWords = 4

func launchWord(index int) string { return fmt.Sprintf("%slaunch.%[1]sat[%d]", entryPrefix, index) }

// returnIfSurplus is for a kernel that ignores groups. A launch of whole groups pays only for the first test.
var returnIfSurplus = fmt.Sprintf(
	"if (%s && (gpuyard_global_id(0) >= %s || gpuyard_global_id(1) >= %s || gpuyard_global_id(2) >= %s)) return;\n",
	launchWord(3), launchWord(0), launchWord(1), launchWord(2))

// entrySource is the parts of one entry's text. The source before it may have defined any plain word as a macro, so it
// spells what it can with underscores, and undefines the names that the driver tells, which macros have been through
// already.
type entrySource struct {
	kernel        string
	ignoresGroups bool
	requiredGroup [3]int
	kinds         []byte   // a letter for each parameter
	declared      []string // the entry's parameters
	passed        []string // what it gives the kernel for each
	offsets       int
	told          string // the types that the driver told
}

// addParam reports false for a parameter that no entry can take: an image, or one that the driver does not describe.
func (e *entrySource) addParam(p backend.ParamInfo, about *query) bool {
	name := fmt.Sprint(entryPrefix, len(e.kinds))
	kind, typeName, argument := byte(otherParam), p.Type, name
	switch {
	case p.Kind == backend.ArgLocal:
		typeName, argument = "__local "+alignedAs(p.Type), "(__local void *)"+name
	case p.Kind == backend.ArgValue:
	case !strings.HasSuffix(p.Type, "*"):
		return false
	case value[uint32](about, C.CL_KERNEL_ARG_ADDRESS_QUALIFIER) == C.CL_KERNEL_ARG_ADDRESS_CONSTANT:
		kind, typeName, argument = constantParam, "__constant "+alignedAs(p.Type), "(__constant void *)"+name
	default:
		// The compiler picks its loads by these two qualifiers.
		space, qualifiers := "__global", value[uint64](about, C.CL_KERNEL_ARG_TYPE_QUALIFIER)
		if p.Const {
			space += " __const"
		}
		if kind, typeName = globalParam, space+" char *"; qualifiers&C.CL_KERNEL_ARG_TYPE_RESTRICT != 0 {
			typeName += "__restrict"
		}
		argument = fmt.Sprintf("(%s void *)(%s + %s)", space, name, launchWord(rangeWords+e.offsets))
		e.offsets++
	}
	e.kinds, e.told = append(e.kinds, kind), e.told+" "+typeName
	e.declared, e.passed = append(e.declared, typeName+" "+name), append(e.passed, argument)
	return true
}

// alignedAs is a pointer type that can be declared and is aligned at least as the given one, since the driver places
// local memory by its parameter's type.
func alignedAs(pointer string) string {
	if strings.ContainsAny(pointer, "[(") {
		return "long16 *"
	}
	return pointer
}

// calling gives the entry that calls its kernel.
func (e *entrySource) calling() string {
	return e.around("", e.kernel+"("+strings.Join(e.passed, ", ")+");")
}

// repeating gives the entry that has its kernel's body in place of a call.
func (e *entrySource) repeating(text backend.KernelText) string {
	var body strings.Builder
	for i, param := range text.Params {
		fmt.Fprintf(&body, "%s = %s;\n", param.Declaration, e.passed[i])
	}
	return e.around(text.Pragmas, body.String()+text.Body)
}

var plainWord = regexp.MustCompile(`\b[A-Za-z]\w*`)

func (e *entrySource) around(pragmas, body string) string {
	rule, group := wholeGroups, ""
	if e.ignoresGroups {
		rule, body = skipsSurplus, returnIfSurplus+body
	}
	if g := e.requiredGroup; g != [3]int{} {
		group = fmt.Sprintf("__attribute__((__reqd_work_group_size__(%d, %d, %d))) ", g[0], g[1], g[2])
	}
	var text strings.Builder
	words := plainWord.FindAllString("if return struct void ulong "+e.kernel+e.told, -1)
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		fmt.Fprintf(&text, "#undef %s\n", word)
	}
	name := fmt.Sprintf("%s%c%s_%s", entryPrefix, rule, e.kinds, e.kernel)
	fmt.Fprintf(&text, "struct %s { ulong %sat[%d]; };\n", name, entryPrefix, rangeWords+e.offsets)
	fmt.Fprintf(&text, "__kernel %svoid %s(%s, struct %[2]s %[4]slaunch) {%s\n%s\n}\n",
		group, name, strings.Join(e.declared, ", "), entryPrefix, pragmas, body)
	return text.String()
}

// entryFor is empty for a kernel that takes no buffer, or that can have no entry. Texts are those of the source.
func (d *device) entryFor(c *callable, info backend.KernelInfo, texts map[string]backend.KernelText) string {
	text, read := texts[c.symbol]
	read = read && len(text.Params) == len(info.Params)
	e := entrySource{kernel: c.symbol, ignoresGroups: read && text.IgnoresGroups, requiredGroup: info.RequiredGroup}
	for i, p := range info.Params {
		if !e.addParam(p, askArgument(c.handle, i)) {
			return ""
		}
	}
	switch {
	case strings.Trim(string(e.kinds), string(otherParam)) == "":
		return ""
	case e.ignoresGroups || d.callsKernelsWithArrays:
	case read:
		return e.repeating(text)
	case info.LocalMemory > 0:
		return ""
	}
	return e.calling()
}

// entriesWithoutOffsets gives the entries of a device that needs them only for kernels that ignore groups. They take
// what their kernels do, so the driver need not be asked first.
func entriesWithoutOffsets(texts map[string]backend.KernelText) (entries string) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		e := entrySource{kernel: name, ignoresGroups: texts[name].IgnoresGroups}
		for _, param := range texts[name].Params {
			if param.Name == name {
				param = renamed(param, entryPrefix+"namesake") // or it would hide the kernel from the entry
			}
			e.kinds = append(e.kinds, otherParam)
			e.declared, e.passed = append(e.declared, param.Declaration), append(e.passed, param.Name)
		}
		if e.ignoresGroups && len(e.kinds) > 0 {
			entries += e.calling()
		}
	}
	return entries
}

// renamed changes the last word of a declaration that is the parameter's name, since a struct's tag may be the same.
func renamed(param backend.ParamText, name string) backend.ParamText {
	last := regexp.MustCompile(`(?s)^(.*)\b` + regexp.QuoteMeta(param.Name) + `\b`)
	return backend.ParamText{Name: name, Declaration: last.ReplaceAllString(param.Declaration, "${1}"+name)}
}
