package clc

import (
	"maps"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// Texts gives what an OpenCL backend needs to write an entry for each kernel, and the source's own macros that are
// still defined at its end. The texts have been through those macros already, and the driver's are left as they stand.
// It gives nothing if the source cannot be read, or asks what in.Answers lacks.
func Texts(in Input) (kernels map[string]backend.KernelText, macros []string) {
	_ = catch(func() {
		source := newPreprocessor(in, in.predefined())
		source.leavesStandard = true
		spans := splitDeclarations(source.run())
		if len(source.guesses) > 0 {
			return
		}
		kernels = kernelTexts(spans, !source.claimsRangeFunction(spans))
		for _, name := range slices.Sorted(maps.Keys(source.macros)) {
			if m := source.macros[name]; !m.standard && m.compute == nil {
				macros = append(macros, name)
			}
		}
	})
	return kernels, macros
}

// claimsRangeFunction reports whether the source defines, undefines, tests or declares one of the functions that the
// backend replaces with macros to hide a range's surplus. The replacement would then be lost, or change the source.
func (p *preprocessor) claimsRangeFunction(spans []span) bool {
	return slices.ContainsFunc([]string{"get_global_id", "get_global_size", "get_global_offset"}, func(name string) bool {
		declares := func(s span) bool { return slices.ContainsFunc(s.names, func(t token) bool { return t.is(name) }) }
		return p.macros[name] != nil || p.undefined[name] || p.tested[name] || slices.ContainsFunc(spans, declares)
	})
}

func kernelTexts(spans []span, mayIgnoreGroups bool) map[string]backend.KernelText {
	kernels, users := map[string]backend.KernelText{}, groupUsers(spans)
	var contraction []token // the pragma that is in force
	for _, s := range spans {
		if isFloatPragma(s.tokens[0]) {
			contraction = s.tokens
		}
		if !s.definesKernel {
			continue
		}
		name := s.names[0]
		params, body := s.partsAfter(name)
		pragmas := slices.Clone(contraction)
		for ; len(body) > 0 && isFloatPragma(body[0]); body = body[1:] {
			pragmas = append(pragmas, body[0])
		}
		text := backend.KernelText{Pragmas: asText(pragmas), Body: asText(body)}
		text.IgnoresGroups = mayIgnoreGroups && !users[name.text]
		for _, param := range splitAtCommas(params) {
			text.Params = append(text.Params, paramText(param))
		}
		kernels[name.text] = text
	}
	return kernels
}

// isFloatPragma reports a pragma that holds to the end of its block, and must stand at the start of it.
func isFloatPragma(t token) bool {
	return t.kind == pragmaToken && (strings.Contains(t.text, "FP_CONTRACT") || strings.HasPrefix(t.text, "clang fp"))
}

// partsAfter gives what a function's definition has between its parentheses and between its braces.
func (s span) partsAfter(name token) (params, body []token) {
	rest := s.tokens[slices.Index(s.tokens, name)+1:]
	for inParentheses := false; len(rest) > 0; {
		group := rest[:max(groupLength(rest), 1)]
		if rest = rest[len(group):]; group[0].is("(") && !inParentheses {
			params, inParentheses = group[1:len(group)-1], true
		} else if group[0].is("{") {
			body = group[1 : len(group)-1]
		}
	}
	if len(params) == 1 && params[0].is("void") {
		params = nil
	}
	return params, body
}

func splitAtCommas(tokens []token) (parts [][]token) {
	for len(tokens) > 0 {
		end := 0
		for end < len(tokens) && !tokens[end].is(",") {
			end += max(groupLength(tokens[end:]), 1)
		}
		parts, tokens = append(parts, tokens[:end]), tokens[min(end+1, len(tokens)):]
	}
	return parts
}

// paramText declares a parameter so that a variable could be declared alike: "float a[]" becomes "float (*a)".
func paramText(tokens []token) backend.ParamText {
	at := -1
	for i := 0; i < len(tokens); i++ {
		if tokens[i].is("[") {
			i += max(groupLength(tokens[i:]), 1) - 1
		} else if takesOperand[tokens[i].text] {
			i += groupLength(tokens[i+1:])
		} else if tokens[i].kind == nameToken {
			at = i
		}
	}
	if at < 0 {
		return backend.ParamText{}
	}
	name, before, after := tokens[at].text, tokens[:at], tokens[at+1:]
	if len(after) > 0 && after[0].is("[") {
		return backend.ParamText{Name: name, Declaration: asText(before) + "(*" + name + ")" +
			asText(after[groupLength(after):])}
	}
	return backend.ParamText{Name: name, Declaration: asText(tokens)}
}

// asText spells tokens for another compiler to read.
func asText(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		switch {
		case t.kind == pragmaToken:
			text.WriteString("\n#pragma " + t.text + "\n")
		case t.is(";"):
			text.WriteString(";\n")
		default:
			text.WriteString(t.text + " ")
		}
	}
	return text.String()
}
