package clc

import (
	"fmt"
	"strings"
)

// cudaName gives a name from the source a suffix, so that it is no C++ keyword and none of CUDA's names.
func cudaName(name string) string {
	if !isName(name) {
		return fmt.Sprintf("clc_%x", name)
	}
	return name + "_cl"
}

// output collects the parts of a translation.
type output struct {
	records, helperText, globals strings.Builder
	code                         *strings.Builder // where statements go now
	helpers                      map[string]string
	serial                       int
	written                      int
}

// emit writes one line of code that compilers will attribute to the token's line.
func (o *output) emit(at token, text string) { o.emitTo(o.code, at, text) }

func (o *output) emitTo(to *strings.Builder, at token, text string) {
	n, _ := fmt.Fprintf(to, "#line %d %s\n%s\n", max(at.line, 1), quote(at.file.name), text)
	o.wrote(at, n)
}

func (o *output) wrote(at token, bytes int) {
	if o.written += bytes; o.written > maxTextBytes {
		fail(at, "the translation passes the limit of %d bytes", maxTextBytes)
	}
}

func (o *output) unique(stem string) string {
	o.serial++
	return fmt.Sprintf("clc_%s%d", stem, o.serial)
}

// helper defines an inline function, once, and gives its name. Its parameters are a, b, c and so on. A body with no
// semicolon is an expression to return.
func (o *output) helper(result *ctype, params []*ctype, body string) string {
	return o.define("", result, params, body)
}

// pureHelper is a helper that can initialise constants.
func (o *output) pureHelper(result *ctype, params []*ctype, body string) string {
	return o.define("constexpr ", result, params, body)
}

func (o *output) define(words string, result *ctype, params []*ctype, body string) string {
	if !strings.Contains(body, ";") {
		body = "return " + body + ";"
	}
	declared := make([]string, len(params))
	for i, param := range params {
		declared[i] = param.unqualified().declare(paramName(i))
	}
	rest := "(" + strings.Join(declared, ", ") + ") { " + body + " }\n"
	key := words + result.spelt() + rest
	if _, ok := o.helpers[key]; !ok {
		o.helpers[key] = o.unique("f")
		o.helperText.WriteString("static __device__ __forceinline__ " + words + result.spelt() + " ")
		o.helperText.WriteString(o.helpers[key] + rest)
		o.written += len(key)
	}
	return o.helpers[key]
}

func paramName(index int) string {
	if index >= 16 {
		return fmt.Sprint("a", index)
	}
	return string(rune('a' + index))
}

// vectorDefinitions defines the vector types that the code mentions.
func vectorDefinitions(code string) string {
	var text strings.Builder
	for _, elem := range numberTypes {
		if !strings.Contains(code, "clc_"+elem.name) {
			continue
		}
		for _, n := range []int64{2, 3, 4, 8, 16} {
			t := vectorOf(elem, n)
			fmt.Fprintf(&text, "struct alignas(%d) %s { %s s[%d]; };\n", t.size(), t.spelt(), elem.cuda, t.room())
		}
	}
	return text.String()
}
