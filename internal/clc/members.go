package clc

import (
	"maps"
	"slices"
	"strings"
)

// notMembers has the words of C++ that can stand where a member's name does.
var notMembers = wordSet(`auto bool char char8_t char16_t char32_t wchar_t short int long signed unsigned float double
	void const volatile noexcept default delete operator true false nullptr this struct class union enum typename try
	defined`)

// NativeMembers gives the names that the members of the structs in CUDA C++ may have. It is a guess that leans to too
// many, for the compiler to try.
func NativeMembers(in Input, architecture string) []string {
	names := wordSet("x y z w") // of the toolkit's own vectors
	_ = catch(func() {
		tokens, _ := nativeTokens(in, architecture)
		var inStruct []bool // for each bracket that is open
		opensStruct := false
		for i, t := range tokens[:len(tokens)-1] {
			switch {
			case t.is("struct") || t.is("class") || t.is("union"):
				opensStruct = true
			case t.is(";"):
				opensStruct = false
			case t.is("{"):
				inStruct, opensStruct = append(inStruct, opensStruct && !endsFunctionHead(tokens[:i])), false
			case t.is("(") || t.is("["):
				inStruct = append(inStruct, false)
			case t.is("}") || t.is(")") || t.is("]"):
				inStruct = inStruct[:max(len(inStruct)-1, 0)]
			case len(inStruct) > 0 && inStruct[len(inStruct)-1] && isName(t.text) && !notMembers[t.text] &&
				!strings.HasPrefix(t.text, "__") && followsMember[tokens[i+1].text]:
				names[t.text] = true
			}
		}
	})
	return slices.Sorted(maps.Keys(names))
}

var followsMember = wordSet("; , [ = { __attribute__ __align__ alignas")

// endsFunctionHead tells "template <class T> void f() {" from "struct __align__(16) {".
func endsFunctionHead(before []token) bool {
	last := before[len(before)-1]
	alignsStruct := slices.ContainsFunc(before[max(len(before)-9, 0):], func(t token) bool {
		return t.is("__align__") || t.is("alignas") || t.is("__attribute__")
	})
	return last.is("const") || last.is("noexcept") || last.is(")") && !alignsStruct
}
