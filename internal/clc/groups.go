package clc

import (
	"regexp"
	"slices"
	"strings"
)

// A kernel that pays no heed to groups can run on any range: the items that rounding the range up would add return at
// once. Any other kernel needs whole groups. The two are told apart from tokens alone, so that the kernels need not
// keep to the subset.

// span is the tokens of one declaration at program scope.
type span struct {
	tokens        []token
	names         []token // that it declares
	definesKernel bool
}

func splitDeclarations(tokens []token) (spans []span) {
	p := &parser{tokens: tokens}
	for p.peek().kind != endToken {
		if p.peek().kind == pragmaToken {
			spans = append(spans, span{tokens: []token{p.next()}})
			continue
		}
		start := p.at
		names, definesKernel := p.skipDeclaration(newError(p.peek(), "the declaration has no end"))
		spans = append(spans, span{tokens[start:p.at], names, definesKernel && len(names) > 0})
	}
	return spans
}

func (s span) definesFunction() bool { return s.tokens[len(s.tokens)-1].is("}") }

var (
	// groupFunction matches OpenCL's functions that tell or need an item's group, and those of vendors that may.
	groupFunction = regexp.MustCompile(`group|barrier|^get_.*(local|linear)|^(intel|qcom|arm_get)_|` +
		`^__(nvvm|ockl|spirv|sync[tw]|builtin_(amdgcn|IB|spirv))`)
	// groupAssembly matches the registers and instructions that do, in PTX and in AMD's assembly.
	groupAssembly = regexp.MustCompile(
		`tid|ctaid|envreg|lane|warp|bar|shfl|vote|match|redux|activemask|elect|shared|mma|matrix|ds_|dpp`)
)

// groupIgnorers gives the names that the source declares and that pay no heed to groups, as far as can be told.
func groupIgnorers(tokens []token) map[string]bool {
	ignorers := map[string]bool{}
	_ = catch(func() {
		spans := splitDeclarations(tokens)
		users := groupUsers(spans)
		for _, s := range spans {
			for _, name := range s.names {
				ignorers[name.text] = !users[name.text]
			}
		}
	})
	return ignorers
}

// groupUsers gives the names of the functions and types that heed groups, themselves or through those that they name.
func groupUsers(spans []span) map[string]bool {
	hasBody, namedBy := map[string]bool{}, map[string][]int{}
	for _, s := range spans {
		for _, name := range s.names {
			hasBody[name.text], namedBy[name.text] = hasBody[name.text] || s.definesFunction(), nil
		}
	}
	var found []int
	for i, s := range spans {
		if s.heedsGroups(hasBody) {
			found = append(found, i)
		}
		for _, t := range s.tokens {
			if spans, declared := namedBy[t.text]; declared {
				namedBy[t.text] = append(spans, i)
			}
		}
	}
	users, visited := map[string]bool{}, make([]bool, len(spans))
	for next := 0; next < len(found); next++ {
		if i := found[next]; !visited[i] {
			visited[i] = true
			for _, name := range spans[i].names {
				users[name.text], found = true, append(found, namedBy[name.text]...)
				delete(namedBy, name.text)
			}
		}
	}
	return users
}

// heedsGroups looks at the declaration's own tokens. HasBody has the functions that the source defines.
func (s span) heedsGroups(hasBody map[string]bool) bool {
	afterAssembly := false
	for i := 0; i+1 < len(s.tokens); i++ {
		switch t := s.tokens[i]; {
		case t.is("local") || t.is("__local"):
			return true
		case isAssembly(t) || t.is(";"):
			afterAssembly = isAssembly(t)
		case t.kind == stringToken && afterAssembly && groupAssembly.MatchString(t.text):
			return true
		case t.kind != nameToken || hasBody[t.text] || strings.Trim(t.text, "_") == "reqd_work_group_size" ||
			strings.Trim(t.text, "_") == "work_group_size_hint":
		case i > 0 && spellsGlobalID(s.tokens[i-1:]):
			i += globalIDTokens - 1
		case groupFunction.MatchString(t.text) && (s.tokens[i+1].is("(") || isCalledInParentheses(s.tokens[i+1:])):
			return true
		}
	}
	return false
}

func isCalledInParentheses(after []token) bool {
	return len(after) > 1 && after[0].is(")") && after[1].is("(")
}

const globalIDTokens = 14

// spellsGlobalID reports whether the tokens after the first are a whole expression that works out get_global_id the
// long way, as kernels ported from CUDA do.
func spellsGlobalID(tokens []token) bool {
	if len(tokens) < globalIDTokens+2 || !slices.Contains([]string{"=", "(", "[", "return"}, tokens[0].text) ||
		!slices.Contains([]string{";", ",", ")", "]"}, tokens[globalIDTokens+1].text) || tokens[3].kind != numberToken {
		return false
	}
	var text strings.Builder
	for _, t := range tokens[1 : globalIDTokens+1] {
		text.WriteString(t.text)
	}
	axis := "(" + tokens[3].text + ")"
	group, size, item := "get_group_id"+axis, "get_local_size"+axis, "get_local_id"+axis
	return slices.Contains([]string{
		group + "*" + size + "+" + item, size + "*" + group + "+" + item,
		item + "+" + group + "*" + size, item + "+" + size + "*" + group,
	}, text.String())
}
