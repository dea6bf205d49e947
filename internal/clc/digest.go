package clc

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Headers sums up every header that any compiler could read for a source.
type Headers struct {
	Digest string // empty if there is no header
	// Incomplete means that a header cannot be read, or that there are too many to follow.
	Incomplete bool
	// AtomicAdd means that the source may use that function, in a header or not.
	AtomicAdd bool
}

// ScanHeaders follows both sides of each condition, every value of each macro and every match of each name, since a
// driver has macros and a search order of its own.
func ScanHeaders(in Input) Headers {
	s := headerScan{
		include: append(slices.Clone(in.Include), ".", filepath.Dir(in.Name)),
		seen:    map[string]bool{},
		macros:  map[string][][]token{},
	}
	err := catch(func() {
		s.scan(&file{}, in.defineLines())
		s.scan(&file{}, in.Text)
		// A header found through a macro may give that macro, or another, a further value.
		for known := -1; known != len(s.seen); {
			known = len(s.seen)
			for _, operand := range s.computed {
				s.followComputed(operand)
			}
		}
	})
	headers := Headers{Incomplete: err != nil, AtomicAdd: s.atomicAdd || err != nil}
	if len(s.digests) > 0 {
		headers.Digest = fmt.Sprintf("%x", sha256.Sum256(s.digests))
	}
	return headers
}

type headerScan struct {
	include   []string
	seen      map[string]bool
	macros    map[string][][]token // every definition that each has anywhere, from its name on
	computed  [][]token            // operands of #include that macros make into a name
	digests   []byte
	atomicAdd bool
	bytes     int
	steps     int
}

func (s *headerScan) scan(from *file, text string) {
	s.atomicAdd = s.atomicAdd || strings.Contains(text, AtomicAdd)
	l := newLexer(from, text)
	for t := l.next(); t.kind != endToken; t = l.next() {
		if !t.first || !t.is("#") {
			continue
		}
		line := l.restOfLine()
		if len(line) < 2 {
			continue
		}
		if line[0].is("define") {
			s.macros[line[1].text] = append(s.macros[line[1].text], line[1:])
		}
		if line[0].is("include") || line[0].is("include_next") || line[0].is("import") || line[0].is("embed") {
			s.follow(line[1:])
		}
		for i := range len(line) - 3 {
			if strings.HasPrefix(line[i].text, "__has_include") && line[i+1].is("(") {
				s.follow(line[i+2:])
			}
		}
	}
}

func (s *headerScan) step(at token) {
	if s.steps++; s.steps > 10*MaxIncludes || s.bytes > maxTextBytes {
		fail(at, "too many headers")
	}
}

func (s *headerScan) follow(operand []token) {
	name, _, ok := headerName(operand)
	if !ok {
		s.computed = append(s.computed, operand)
		return
	}
	s.read(operand[0], candidates(name, true, operand[0].file.path, s.include))
}

func (s *headerScan) read(at token, paths []string) {
	s.step(at)
	for _, path := range paths {
		if s.seen[path] {
			continue
		}
		s.seen[path] = true
		text, found, err := readHeader(path)
		if err != nil {
			fail(at, "%v", err)
		}
		if found {
			s.bytes += len(text)
			s.digests = fmt.Appendf(s.digests, "%q %x\n", path, sha256.Sum256([]byte(text)))
			s.scan(&file{path: path}, text)
		}
	}
}

var (
	identifier = regexp.MustCompile(`[A-Za-z_]\w*`)
	// driversMacro is a name that a driver may have replaced with anything.
	driversMacro = regexp.MustCompile(`__[A-Za-z]\w*`)
)

// followComputed expands the operand under every choice of definitions for the macros that take part in it.
func (s *headerScan) followComputed(operand []token) {
	var names []string
	var involve func(tokens []token)
	involve = func(tokens []token) {
		for _, name := range identifier.FindAllString(spellApart(slices.Clone(tokens)), -1) {
			if s.macros[name] != nil && !slices.Contains(names, name) {
				s.step(operand[0])
				names = append(names, name)
				for _, definition := range s.macros[name] {
					involve(definition)
				}
			}
		}
	}
	var choose func(next int, chosen [][]token)
	choose = func(next int, chosen [][]token) {
		if s.step(operand[0]); next == len(names) {
			involve(s.followExpanded(operand, chosen)) // pasting can make the name of another macro
			return
		}
		choose(next+1, chosen)
		for _, definition := range s.macros[names[next]] {
			choose(next+1, append(slices.Clip(chosen), definition))
		}
	}
	involve(operand)
	for known := -1; known != len(names); {
		known = len(names)
		choose(0, nil)
	}
}

// followExpanded passes over an operand that does not expand to a name, since no compiler would take it.
func (s *headerScan) followExpanded(operand []token, definitions [][]token) (expanded []token) {
	at, p := operand[0], newPreprocessor(Input{}, "")
	_ = catch(func() {
		for _, definition := range definitions {
			p.define(at, definition)
		}
		expanded = p.expand(at, slices.Clone(operand))
	})
	s.bytes += p.bytes + p.tokens
	name, _, ok := headerName(expanded)
	if !ok {
		return expanded
	}
	paths := candidates(name, true, at.file.path, s.include)
	if pattern := driversMacro.ReplaceAllString(name, "*"); pattern != name {
		for _, path := range candidates(pattern, true, at.file.path, s.include) {
			matches, _ := filepath.Glob(path) // what is no pattern matches nothing
			paths = append(paths, matches...)
		}
	}
	s.read(at, paths)
	return expanded
}
