package clc

import (
	"strings"
)

// header is the outcome of a search. Its path is empty if nothing was found.
type header struct {
	name, path, text string
	nextDir          int
}

// findHeader searches for the operand of an #include or a __has_include, or of their _next forms.
func (p *preprocessor) findHeader(at token, operand []token) header {
	name, quoted, ok := headerName(operand)
	if !ok {
		name, quoted, ok = headerName(p.expand(at, operand))
	}
	if !ok {
		fail(at, `%s needs "a name" or <a name>`, at.text)
	}
	if p.includes++; p.includes > MaxIncludes || len(p.open) > MaxIncludeDepth {
		exceed(at, "the source passes the limit of %d includes or %d levels of them", MaxIncludes, MaxIncludeDepth)
	}
	if p.foreign && !quoted {
		return header{name: name}
	}
	from, dirs := p.innermost(), p.include
	if strings.HasSuffix(at.text, "_next") {
		quoted, dirs = false, dirs[from.nextDir:]
	}
	paths := candidates(name, quoted, from.file.path, dirs)
	for i, path := range paths {
		if p.once[path] {
			return header{name: name, path: path}
		}
		text, found, err := readHeader(path)
		if err != nil {
			fail(at, "%v", err)
		}
		if found {
			p.spend(at, 0, len(text))
			return header{name, path, text, max(len(p.include)-len(paths[i+1:]), 0)}
		}
	}
	return header{name: name}
}

func (p *preprocessor) includeHeader(directive token, args []token) {
	h := p.findHeader(directive, args)
	switch {
	case h.path == "" && !p.foreign:
		fail(directive, "the header %q is in none of the include directories %q", h.name, p.include)
	case h.path == "":
		p.missedHeader = true
	case !p.once[h.path]:
		p.once[h.path] = directive.is("import")
		p.push(&file{name: h.path, path: h.path}, h.text)
		p.innermost().nextDir = h.nextDir
	}
}
