package clc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// pragma heeds those that change the code. C lets a compiler ignore the others.
func (p *parser) pragma(t token) {
	switch words := strings.Fields(t.text); {
	case words[0] == "unroll" || words[0] == "nounroll":
		p.pragmas[len(p.tokens)] = t
	case words[0] == "pack":
		p.pack(t, words[1:])
	case strings.HasSuffix(t.text, " FP_CONTRACT OFF") || t.text == "clang fp contract ( off )":
		p.noContraction = true
	}
}

// packing is the most alignment that a field has, in the records that start at or after a token.
type packing struct {
	from int
	most int64
}

func (p *parser) pack(at token, words []string) {
	most := p.packingAt(len(p.tokens))
	if len(words) == 2 {
		most = maxAlignment
	}
	for _, word := range words {
		switch bytes, _ := strconv.ParseInt(word, 0, 64); {
		case word == "push":
			p.packStack = append(p.packStack, most)
		case word == "pop":
			if last := len(p.packStack) - 1; last >= 0 {
				most, p.packStack = p.packStack[last], p.packStack[:last]
			}
		case bytes > 0 && bytes <= 16 && bytes == lowestBit(bytes):
			most = bytes
		case !punctuators[word]:
			fail(at, "#pragma pack takes push, pop, and a power of two up to 16")
		}
	}
	p.packings = append(p.packings, packing{len(p.tokens), most})
}

func (p *parser) packingAt(index int) int64 {
	after, _ := slices.BinarySearchFunc(p.packings, index+1, func(change packing, index int) int {
		return cmp.Compare(change.from, index)
	})
	if after == 0 {
		return maxAlignment
	}
	return p.packings[after-1].most
}

// unrollHint gives the lines to put before a loop.
func (p *parser) unrollHint() string {
	var attrs attributes
	start := p.at
	pragma, found := p.pragmas[start]
	if p.attributes(&attrs) && p.startsType(p.peek()) {
		p.at = start // They belong to a declaration.
	}
	if found {
		attrs.unroll = "#pragma unroll"
		words := newLexer(pragma.file, pragma.text)
		words.line = pragma.line
		if words.next().is("nounroll") {
			attrs.unroll += " 1"
		} else if count := words.restOfLine(); len(count) > 0 {
			attrs.unroll += fmt.Sprintf(" %d", min(max(p.constantIn(pragma, count), 1), 1<<20))
		}
	}
	if attrs.unroll == "" {
		return ""
	}
	return fmt.Sprintf("%s\n#line %d\n", attrs.unroll, max(p.peek().line, 1))
}

// constantIn works out tokens from outside the stream, with the names that are now in scope.
func (p *parser) constantIn(at token, tokens []token) int64 {
	defer func(stream []token, position int) { p.tokens, p.at = stream, position }(p.tokens, p.at)
	p.tokens, p.at = append(tokens, token{file: at.file, line: at.line}), 0
	return p.constant()
}
