package clc

import (
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// defineComputed defines the macros whose values the preprocessor works out at each use, as clang has them.
func (p *preprocessor) defineComputed() {
	value := func(name string, compute func(at token) string) {
		p.macros[name] = &macro{compute: func(_ *expander, at token) string { return compute(at) }}
	}
	value("__LINE__", func(at token) string { return strconv.Itoa(int(at.line)) })
	value("__FILE__", func(at token) string { return quote(at.file.name) })
	value("__FILE_NAME__", func(at token) string { return quote(filepath.Base(at.file.name)) })
	value("__BASE_FILE__", func(token) string { return quote(p.open[0].file.name) })
	value("__INCLUDE_LEVEL__", func(token) string { return strconv.Itoa(len(p.open) - 1) })
	value("__COUNTER__", func(token) string {
		p.counter++
		return strconv.Itoa(p.counter - 1)
	})
	now := time.Now()
	for name, layout := range map[string]string{
		"__DATE__": "Jan _2 2006", "__TIME__": time.TimeOnly, "__TIMESTAMP__": time.ANSIC,
	} {
		value(name, func(token) string { return quote(now.Format(layout)) })
	}

	test := func(names string, holds func(at token, operand []token) bool) {
		for name := range strings.FieldsSeq(names) {
			p.macros[name] = &macro{compute: func(e *expander, at token) string {
				if !e.raw().is("(") {
					fail(at, "%s takes its operand in parentheses", name)
				}
				operand := e.arguments(at, &macro{params: map[string]int{"operand": 0}})[0]
				return strconv.Itoa(int(truth(holds(at, operand))))
			}}
		}
	}
	test("__has_include __has_include_next", func(at token, operand []token) bool {
		found := p.findHeader(at, operand).path != ""
		if !found && p.foreign {
			p.guesses[at.text] = true // It may be one of the toolkit's.
		}
		return found
	})
	// These answer for the translator. A driver's compiler may answer otherwise.
	ability := func(names string, has func(word string) bool) {
		test(names, func(at token, operand []token) bool {
			word := spell(operand)
			return p.ask(at.text+"("+word+")", truth(has(word))) != 0
		})
	}
	ability("__has_builtin", func(word string) bool { return compilerBuiltIns[word] })
	ability("__has_attribute", func(word string) bool {
		word = strings.Trim(word, "_")
		return hints[word] || heeded[word]
	})
	ability("__has_feature __has_extension", func(word string) bool { return features[strings.Trim(word, "_")] })
	ability("__is_identifier", func(word string) bool {
		return isName(word) && !isReserved(token{text: word}) && !compilerBuiltIns[word]
	})
	ability(`__has_c_attribute __has_declspec_attribute __has_constexpr_builtin __has_warning __building_module
		__is_target_arch __is_target_vendor __is_target_os __is_target_environment`, func(string) bool { return false })
}

var features = wordSet(`c_static_assert c_alignas c_alignof c_generic_selections attribute_overloadable
	attribute_ext_vector_type`)
