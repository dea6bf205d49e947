//go:build cgo && unix

package opencl

// A kernel's entry is a second kernel that does for it what OpenCL 1.2 cannot, and then calls it.
//
// It adds offsets to its pointers, since an argument cannot carry one, and a sub-buffer starts only at a multiple of
// the device's alignment. It also sends away the surplus items of a range that is not whole groups: see surplus.cl.
// Most drivers use it only for a launch that needs one of these. NVIDIA's uses it always, since its commands name whole
// slabs.
//
// OpenCL leaves it to the driver what becomes of the local arrays of a kernel that is called. So the entry of a
// kernel that may have them repeats its body instead.

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// An entry's name is the prefix, a letter for its rule on ranges, a letter for each parameter, an underscore and its
// kernel's name. That is all that a program loaded from a binary needs to know.
const (
	entryPrefix   = "gpuyard_"
	wholeGroups   = 'w'
	skipsSurplus  = 's'
	globalParam   = 'g'
	constantParam = 'c' // a slab is too large for constant memory, so the argument may be a copy
	otherParam    = 'v'
)

// entryFormat goes up when a binary's entries would differ from those of an earlier build.
const entryFormat = 4

// NVIDIA's assembler rejects the parameter information of a kernel that has none.
var noParameters = regexp.MustCompile(`(\b(?:__)?kernel\b[^;{}]*?\w\s*)\(\s*(?:void)?\s*\)(\s*[{;])`)

// compileWithoutOffsets serves a device whose views need no entries. It compiles once, unless that fails: then the
// source alone shows whether the fault is its own.
func (c *context) compileWithoutOffsets(in *invocation) (*program, error) {
	if entries := entriesWithoutOffsets(in.kernels); entries != "" {
		if p, err := c.compile(in, in.text+entriesHeading+entries, in.options); err == nil {
			return p, nil
		}
	}
	return c.compile(in, in.text, in.options)
}

// compileWithEntries compiles twice, since only the driver knows the parameters of every source that it takes. If the
// driver refuses the entries, the program does without them: its kernels still take whole groups and aligned views.
func (c *context) compileWithEntries(in *invocation) (*program, error) {
	if c.device.aliasesViews {
		return c.compileWithoutOffsets(in)
	}
	plain, err := c.compile(in, in.text, in.options)
	patched := false
	if fault, ok := errors.AsType[*backend.BuildError](err); ok && strings.Contains(fault.Log, "ptxas") {
		text := noParameters.ReplaceAllString(in.text, "$1(int "+entryPrefix+"unused)$2")
		plain, err = c.compile(in, text, in.options)
		patched = true
	}
	if err != nil {
		return nil, err
	}
	entries, params, err := plain.writeEntries(in.kernels)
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

func (p *program) writeEntries(texts map[string]backend.KernelText,
) (text string, params map[string][]backend.ParamInfo, err error) {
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
		text, params[name] = text+p.context.device.entryFor(c, info, texts), info.Params
		if err = cmp.Or(err, c.release(p.context)); err != nil {
			return "", nil, err
		}
	}
	return text, params, err
}

// findEntry gives the name and the letters of a kernel's entry, which are empty if it has none.
func (p *program) findEntry(name string) (symbol, kinds string, rule byte, err error) {
	all, err := p.kernelNames()
	for _, symbol := range all {
		rest, ours := strings.CutPrefix(symbol, entryPrefix)
		if letters, of, found := strings.Cut(rest, "_"); ours && found && of == name && letters != "" {
			return symbol, letters[1:], letters[0], nil
		}
	}
	return "", "", wholeGroups, err
}
