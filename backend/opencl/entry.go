//go:build cgo && unix

package opencl

// A kernel's argument cannot carry an offset, and a sub-buffer starts only at a multiple of the device's alignment. So
// each kernel gets an entry: a second kernel that takes buffers and their offsets, and calls the first. Most drivers
// use it only for a launch that has an unaligned view. NVIDIA's uses it always, since its commands name whole slabs.

// #include "api.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// An entry's name is the prefix, a letter for each parameter, an underscore and its kernel's name. That is all that a
// program loaded from a binary needs to know.
const (
	entryPrefix   = "gpuyard_"
	globalParam   = 'g'
	constantParam = 'c' // a slab is too large for constant memory, so the argument is a copy
	otherParam    = 'v'
)

// entryFormat goes up when a binary's entries would differ from those of an earlier build.
const entryFormat = 2

// NVIDIA's assembler rejects the parameter information of a kernel that has none.
var noParameters = regexp.MustCompile(`(\b(?:__)?kernel\b[^;{}]*?\w\s*)\(\s*(?:void)?\s*\)(\s*[{;])`)

// compileWithEntries compiles twice, since only the driver knows the parameters of every source that it takes. If the
// driver refuses the entries, the program does without them: its kernels still take every aligned view.
func (c *context) compileWithEntries(in *invocation) (*program, error) {
	plain, err := c.compile(in, in.text, in.options)
	if c.device.aliasesViews {
		return plain, err
	}
	patched := false
	if fault, ok := errors.AsType[*backend.BuildError](err); ok && strings.Contains(fault.Log, "ptxas") {
		text := noParameters.ReplaceAllString(in.text, "$1(int "+entryPrefix+"unused)$2")
		plain, err = c.compile(in, text, in.options)
		patched = true
	}
	if err != nil {
		return nil, err
	}
	entries, params, err := plain.writeEntries()
	if err == nil && entries == "" && !patched {
		return plain, nil
	}
	var p *program
	if err == nil {
		p, err = c.compile(in, in.text+entriesHeading+entries, strings.TrimPrefix(in.options, argumentInfo))
	}
	// Where commands name slabs, a kernel with no entry would get sub-buffers, which that driver can corrupt.
	if err != nil && !c.device.namesSlabs {
		return plain, nil
	}
	_ = plain.Close() // it fails only on a lost context, which the next call reports
	if err == nil {
		p.params = params
	}
	return p, err
}

// The empty line absorbs a last backslash of the source.
const entriesHeading = "\n\n#line 1 \"gpuyard-entries.cl\"\n"

func (p *program) writeEntries() (text string, params map[string][]backend.ParamInfo, err error) {
	names, err := p.kernelNames()
	params = map[string][]backend.ParamInfo{}
	for _, name := range names {
		c, err := p.createCallable(name)
		if err != nil {
			return "", nil, err
		}
		info, err := p.describe(c)
		if len(info.Params) == 1 && info.Params[0].Name == entryPrefix+"unused" {
			info.Params = nil
		}
		text, params[name] = text+entrySource(c, info), info.Params
		if err = cmp.Or(err, c.release(p.context)); err != nil {
			return "", nil, err
		}
	}
	return text, params, err
}

// entrySource is empty for a kernel that takes no buffer, takes an image, or whose parameters the driver does not tell.
// The source before it may have defined any plain word as a macro, so it spells what it can with underscores, and
// undefines the names that the driver tells, which macros have been through already.
func entrySource(c *callable, info backend.KernelInfo) string {
	var kinds []byte
	var declared, passed []string
	offsets, told := 0, "ulong "+c.symbol
	for i, p := range info.Params {
		about, name := askArgument(c.handle, i), fmt.Sprint(entryPrefix, i)
		kind, typeName, argument := byte(otherParam), p.Type, name
		switch {
		case p.Kind == backend.ArgLocal:
			typeName, argument = "__local "+alignedAs(p.Type), "(__local void *)"+name
		case p.Kind == backend.ArgValue:
		case !strings.HasSuffix(p.Type, "*"):
			return ""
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
			argument = fmt.Sprintf("(%s void *)(%s + %soffsets.%[3]sat[%d])", space, name, entryPrefix, offsets)
			offsets++
		}
		kinds, declared, passed = append(kinds, kind), append(declared, typeName+" "+name), append(passed, argument)
		told += " " + typeName
	}
	if strings.Trim(string(kinds), string(otherParam)) == "" {
		return ""
	}
	name, group := fmt.Sprintf("%s%s_%s", entryPrefix, kinds, c.symbol), ""
	if g := info.RequiredGroup; g != [3]int{} {
		group = fmt.Sprintf("__attribute__((__reqd_work_group_size__(%d, %d, %d))) ", g[0], g[1], g[2])
	}
	words := slices.Compact(slices.Sorted(slices.Values(plainWord.FindAllString(told, -1))))
	undefined := strings.Join(words, "\n#undef ")
	return fmt.Sprintf("#undef %[8]s\nstruct %[1]s { ulong %[2]sat[%[3]d]; };\n"+
		"__kernel %[4]svoid %[1]s(%[5]s, struct %[1]s %[2]soffsets) { %[6]s(%[7]s); }\n", name, entryPrefix,
		max(offsets, 1), group, strings.Join(declared, ", "), c.symbol, strings.Join(passed, ", "), undefined)
}

var plainWord = regexp.MustCompile(`\b[A-Za-z]\w*`)

// alignedAs is a pointer type that can be declared and is aligned at least as the given one, since the driver places
// local memory by its parameter's type.
func alignedAs(pointer string) string {
	if strings.ContainsAny(pointer, "[(") {
		return "long16 *"
	}
	return pointer
}

// findEntry gives the name and the letters of a kernel's entry, which are empty if it has none.
func (p *program) findEntry(name string) (symbol, kinds string, err error) {
	all, err := p.kernelNames()
	for _, symbol := range all {
		rest, ours := strings.CutPrefix(symbol, entryPrefix)
		if kinds, of, _ := strings.Cut(rest, "_"); ours && of == name {
			return symbol, kinds, nil
		}
	}
	return "", "", err
}
