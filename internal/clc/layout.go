package clc

import (
	"maps"
	"slices"
	"strings"
)

// LayoutsAreCertain reports whether the sizes that Kernels gives for what pointers point at hold on any driver. It
// defines in turn each macro that the source tests and that a driver may have. One under which the source cannot be
// read is taken to be another language's.
func LayoutsAreCertain(in Input, kernels []Kernel) bool {
	source := newPreprocessor(in, in.predefined())
	if catch(func() { source.run() }) != nil {
		return false
	}
	for name := range source.guesses {
		other := in
		other.Defines = map[string]string{name: "1"}
		if strings.Contains(name, "VERSION") {
			other.Defines[name] = "300"
		}
		maps.Copy(other.Defines, in.Defines)
		others, _ := Kernels(other)
		for _, k := range others {
			if slices.ContainsFunc(kernels, k.laysOutOtherwise) {
				return false
			}
		}
	}
	return true
}

func (k Kernel) laysOutOtherwise(other Kernel) bool {
	return k.Name == other.Name && slices.ContainsFunc(k.Params, func(a Param) bool {
		differs := func(b Param) bool { return a.Name == b.Name && a.Pointee != b.Pointee }
		return slices.ContainsFunc(other.Params, differs)
	})
}
