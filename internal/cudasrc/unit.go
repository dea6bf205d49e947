package cudasrc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/internal/clc"
)

// Unit is a source and the user's own headers, divided into declarations. It is not preprocessed: every branch of a
// condition is read and every directive is kept, so that it is still the compiler that decides them.
type Unit struct {
	files     []*file  // the source comes first
	hostOnly  []string // headers that they include
	macros    macros
	undefined map[string]bool // the macros in #undef
	words     *vocabulary
}

type file struct {
	path, text string
	code       []token
	directives [][]token
	includes   []include
	answers    []edit // to __has_include
	// fragment means that the file is included within a declaration, as a list of members may be. It then has no
	// declarations of its own.
	fragment     bool
	declarations []*declaration
}

// include is the name of a header in a directive.
type include struct {
	name       string
	start, end int
	file       int // 0 if the header is not the user's own
}

// Read divides a source. A header that cannot be read is left for the compiler to report.
func Read(in clc.Input) *Unit {
	u := &Unit{files: []*file{{path: in.Name, text: clc.Clean(in.Text)}}, macros: macros{}}
	u.undefined = map[string]bool{}
	for name, value := range in.Defines {
		name, _, _ = strings.Cut(name, "(")
		body, _ := lex(value)
		u.macros.define(name, body)
	}
	dirs := slices.DeleteFunc(slices.Clone(in.Include), isToolkit)
	for i := 0; i < len(u.files); i++ {
		f := u.files[i]
		f.code, f.directives = lex(f.text)
		for _, directive := range f.directives {
			u.readDirective(f, directive, dirs)
		}
	}
	u.words = u.macros.vocabulary()
	for _, f := range u.files {
		u.macros.markBraces(f.code, u.words)
		f.declarations = (&parser{tokens: f.code, macros: u.macros, words: u.words}).declarations()
	}
	for _, f := range u.files {
		for _, in := range f.includes {
			walk(f.declarations, func(d *declaration) {
				if d.covers(in.start, in.end) {
					d.includes = true
					u.markFragment(in.file)
				}
			})
		}
	}
	count := 0
	u.walk(func(d *declaration) { d.number, count = count, count+1 })
	return u
}

func (u *Unit) markFragment(index int) {
	if f := u.files[index]; index > 0 && !f.fragment {
		f.fragment, f.declarations = true, nil
		for _, in := range f.includes {
			u.markFragment(in.file)
		}
	}
}

func (u *Unit) readDirective(f *file, directive []token, dirs []string) {
	switch word := textAt(directive, 1); {
	case len(directive) < 3:
	case word == "define":
		u.macros.define(directive[2].text, macroBody(directive[2:]))
	case word == "undef":
		u.undefined[directive[2].text] = true
	case word == "include":
		if in, ok := u.follow(f, directive[2:], dirs); ok {
			f.includes = append(f.includes, in)
			if in.file == 0 && isHostOnly(in.name) {
				u.hostOnly = append(u.hostOnly, in.name)
			}
		}
	case word == "if" || word == "elif":
		// NVRTC's __has_include sees only files. It would miss our headers, and those beside a renamed header.
		for i, t := range directive {
			if end := callEnd(directive, i); t.text == "__has_include" && end > i+3 {
				in, ok := u.follow(f, directive[i+2:end-1], dirs)
				if ok && (in.file > 0 || standardHeaders()[in.name] != "") {
					f.answers = append(f.answers, edit{t.at, directive[end-1].end(), " 1 "})
				}
			}
		}
	}
}

// follow finds the header that an operand names, unless a macro computes the name.
func (u *Unit) follow(from *file, operand []token, dirs []string) (in include, ok bool) {
	in = include{start: operand[0].at, end: operand[len(operand)-1].end()}
	spelt := from.text[in.start:in.end]
	if spelt[0] == '"' {
		dirs = append([]string{filepath.Dir(from.path)}, dirs...)
	}
	if spelt[0] != '"' && spelt[0] != '<' || strings.Contains(spelt, "\n") || len(u.files) > clc.MaxIncludes {
		return in, false
	}
	if in.name = strings.Trim(spelt, `"<>`); filepath.IsAbs(in.name) {
		dirs = []string{""}
	}
	at := slices.IndexFunc(dirs, func(dir string) bool { return isFile(dir, in.name) })
	if at < 0 {
		return in, true
	}
	// A header keeps one identity by whatever path it is reached, as #pragma once needs.
	path, err := filepath.Abs(filepath.Join(dirs[at], in.name))
	if in.file = slices.IndexFunc(u.files, func(f *file) bool { return f.path == path }); in.file <= 0 {
		text, readErr := os.ReadFile(path)
		if err != nil || readErr != nil || clc.CheckText(path, string(text)) != nil {
			return in, false
		}
		in.file, u.files = len(u.files), append(u.files, &file{path: path, text: clc.Clean(string(text))})
	}
	return in, true
}

// walk calls f on every declaration and member.
func (u *Unit) walk(f func(*declaration)) {
	for _, file := range u.files {
		walk(file.declarations, f)
	}
}

var mutableSpace = wordSet("__device__ __managed__")

// DeviceVariable names a variable that kernels can write, if the source declares any.
func (u *Unit) DeviceVariable() string {
	for _, f := range u.files {
		for _, d := range f.declarations {
			if !d.function && !d.macro && len(d.names) > 0 && mentions(d.head, mutableSpace) &&
				(!mentions(d.head, u.words.constant) || has(d.head, "*")) {
				return d.name()
			}
		}
	}
	return ""
}
