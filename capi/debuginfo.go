//go:build cgo && linux

package main

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"runtime"
	"slices"
)

// object is what a loaded file says of its code. Either part is missing if the file was stripped or has gone.
type object struct {
	symbols []elf.Symbol
	debug   *dwarf.Data
	inlined map[dwarf.Offset][]inlinedCall // by compilation unit, each call before those within it
}

// inlinedCall is a call that the compiler has replaced with the function's body.
type inlinedCall struct {
	entry  *dwarf.Entry
	ranges [][2]uint64
}

func readObject(path string) *object {
	o := object{inlined: map[dwarf.Offset][]inlinedCall{}}
	file, err := elf.Open(path)
	if err != nil {
		return &o
	}
	defer file.Close() //nolint:errcheck // it was only read
	if o.symbols, err = file.Symbols(); err != nil {
		o.symbols, _ = file.DynamicSymbols()
	}
	o.debug, _ = file.DWARF()
	return &o
}

func (o *object) functionAt(address uint64) string {
	for _, s := range o.symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Value <= address && address < s.Value+s.Size {
			return s.Name
		}
	}
	return "?"
}

// sourceAt gives the calls in progress at an address, the innermost first, or none if the file was built without -g.
// All but the last were inlined.
func (o *object) sourceAt(address uint64) []runtime.Frame {
	if o.debug == nil {
		return nil
	}
	unit, err := o.debug.Reader().SeekPC(address)
	if err != nil {
		return nil
	}
	lines, _ := o.debug.LineReader(unit)
	line, found := lineAt(lines, address)
	if !found {
		return nil
	}
	frames := []runtime.Frame{{Function: o.functionAt(address)}}
	within := func(r [2]uint64) bool { return r[0] <= address && address < r[1] }
	for _, call := range o.inlinedIn(unit) {
		file, _ := call.entry.Val(dwarf.AttrCallFile).(int64)
		number, _ := call.entry.Val(dwarf.AttrCallLine).(int64)
		files := lines.Files()
		if slices.ContainsFunc(call.ranges, within) && uint64(file) < uint64(len(files)) && files[file] != nil {
			frames[0].File, frames[0].Line = files[file].Name, int(number)
			frames = slices.Insert(frames, 0, runtime.Frame{Function: o.nameOf(call.entry)})
		}
	}
	frames[0].File, frames[0].Line = line.File.Name, line.Line
	return frames
}

// The reader's own search misses code that the optimiser has put in an earlier section, as it does main.
func lineAt(lines *dwarf.LineReader, address uint64) (line dwarf.LineEntry, found bool) {
	for next := line; lines != nil && lines.Next(&next) == nil; line = next {
		if line.File != nil && !line.EndSequence && line.Address <= address && address < next.Address {
			return line, true
		}
	}
	return line, false
}

func (o *object) inlinedIn(unit *dwarf.Entry) []inlinedCall {
	calls, known := o.inlined[unit.Offset]
	if known {
		return calls
	}
	entries := o.debug.Reader()
	entries.Seek(unit.Offset)
	for {
		entry, _ := entries.Next()
		if entry == nil || entry.Tag == dwarf.TagCompileUnit && entry.Offset != unit.Offset {
			break
		}
		if entry.Tag == dwarf.TagInlinedSubroutine {
			ranges, _ := o.debug.Ranges(entry)
			calls = append(calls, inlinedCall{entry, ranges})
		}
	}
	o.inlined[unit.Offset] = calls
	return calls
}

// nameOf follows an inlined call to its function's definition, and that to its declaration. It prefers the mangled
// name, which has the namespace.
func (o *object) nameOf(entry *dwarf.Entry) string {
	const mostLinks = 4 // a damaged file may have a loop
	var mangled, plain string
	entries := o.debug.Reader()
	for links := 0; entry != nil && links < mostLinks; links++ {
		linkage, _ := entry.Val(dwarf.AttrLinkageName).(string)
		name, _ := entry.Val(dwarf.AttrName).(string)
		mangled, plain = cmp.Or(mangled, linkage), cmp.Or(plain, name)
		next, found := cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset)
		if !found {
			break
		}
		entries.Seek(next)
		entry, _ = entries.Next()
	}
	return cmp.Or(mangled, plain, "?")
}
