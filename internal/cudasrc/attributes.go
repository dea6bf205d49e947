package cudasrc

import (
	"slices"
	"strings"
)

// In "struct S {...} __attribute__((packed));" nvcc gives the attribute to the struct, and NVRTC passes over it. Both
// heed it after the word struct, so it is moved there.

// immovable takes the place of an attribute that cannot be moved, so that the build fails if the compiler reads it.
const immovable = `; static_assert(false, "NVRTC ignores an attribute after a struct's closing brace; ` +
	`put it after the word struct");`

// movedAttributes gives the edits for a file's code and macros, but for the code that the changes leave out.
func (u *Unit) movedAttributes(f *file, changes []change) (edits []edit) {
	isLeftOut := func(t token) bool {
		return slices.ContainsFunc(changes, func(c change) bool {
			return len(c.tokens) > 0 && c.tokens[0].at <= t.at && t.at <= c.tokens[len(c.tokens)-1].at
		})
	}
	for _, tokens := range append([][]token{f.code}, f.directives...) {
		for i, key := range tokens {
			if !classKeys[key.text] || key.inert {
				continue
			}
			if u.isWrappedInAttribute(tokens, i) && !isLeftOut(key) {
				edits = append(edits, edit{tokens[i-2].at, tokens[i-2].at, immovable})
			}
			brace, trailing := u.trailingAttributes(tokens, i)
			if len(trailing) > 0 && !isLeftOut(key) && !slices.ContainsFunc(trailing, isLeftOut) {
				edits = append(edits, u.move(f, key, brace, trailing)...)
			}
		}
	}
	return edits
}

// isWrappedInAttribute is true of the word struct in "PACK(struct S {...})", if that macro may set a layout.
func (u *Unit) isWrappedInAttribute(tokens []token, key int) bool {
	macro := textAt(tokens, key-2)
	return u.words.attribute[macro] && u.words.layout[macro] && textAt(tokens, key-1) == "(" &&
		textAt(tokens, callEnd(tokens, key-2)-2) == "}"
}

// trailingAttributes gives the closing brace of the class that a word such as struct starts, and the attributes that
// follow it. It gives none unless they bear on the class's layout.
func (u *Unit) trailingAttributes(tokens []token, key int) (brace token, trailing []token) {
	at := key + 1
	for ; textAt(tokens, at) != "{"; at = groupEnd(tokens, at) {
		word, before := textAt(tokens, at), textAt(tokens, at-1)
		opensParameters := word == "(" && !attributes[before] && u.macros[before] == nil
		if at >= len(tokens) || word == ";" || word == "=" || word == ")" || classKeys[word] || opensParameters {
			return token{}, nil
		}
	}
	start := groupEnd(tokens, at)
	end := start
	for u.words.attribute[textAt(tokens, end)] {
		end = callEnd(tokens, end)
	}
	if !mentions(tokens[start:end], u.words.layout) || has(tokens[start:end], "{") {
		return token{}, nil
	}
	return tokens[start-1], tokens[start:end]
}

// move cannot take a condition along with the attributes, nor a macro that also ends the declaration.
func (u *Unit) move(f *file, key, brace token, trailing []token) (edits []edit) {
	var words []string
	for _, t := range trailing {
		words, edits = append(words, t.text), append(edits, blanked(t))
	}
	first, last := trailing[0], trailing[len(trailing)-1]
	isBetween := func(directive []token) bool { return brace.at < directive[0].at && directive[0].at < last.at }
	if slices.ContainsFunc(f.directives, isBetween) || mentions(trailing, u.words.statement) {
		return append([]edit{{first.at, first.at, immovable}}, edits...)
	}
	return append(edits, edit{key.end(), key.end(), " " + strings.Join(words, " ") + " "})
}
