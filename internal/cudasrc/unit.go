package cudasrc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/internal/clc"
)

// Prelude includes what nvcc does ahead of every source.
const Prelude = "#include <gpuyard-nvcc>\n"

const deviceWords = "__global__ __device__ __constant__ __shared__ __managed__ _CCCL_DEVICE _CCCL_HOST_DEVICE"

// Unit is a source and the user's own headers, divided into declarations. It is not preprocessed: every branch of a
// condition is read and every directive is kept, so that it is still the compiler that decides them.
type Unit struct {
	files    []*file  // the source comes first
	hostOnly []string // headers that they include
	macros   macros
	device   map[string]bool // the words that mark device code
}

type file struct {
	path, text   string
	code         []token
	includes     []include
	declarations []declaration
}

// include is the name of a user's header in a directive.
type include struct {
	name       string
	start, end int
	file       int
}

// Read divides a source. A header that cannot be read is left for the compiler to report.
func Read(in clc.Input) *Unit {
	u := &Unit{files: []*file{{path: in.Name, text: clc.Clean(in.Text)}}, macros: macros{}}
	for name, value := range in.Defines {
		name, _, _ = strings.Cut(name, "(")
		u.macros[name], _ = lex(value)
	}
	dirs := slices.DeleteFunc(slices.Clone(in.Include), isToolkit)
	for i := 0; i < len(u.files); i++ {
		f := u.files[i]
		var directives [][]token
		f.code, directives = lex(f.text)
		for _, directive := range directives {
			u.macros.define(directive)
			u.follow(f, directive, dirs)
		}
	}
	u.device = u.macros.leadingTo(deviceWords)
	statements := u.macros.leadingTo("; { }")
	for _, f := range u.files {
		f.declarations = (&parser{tokens: f.code, macros: u.macros, statements: statements}).declarations()
	}
	return u
}

func (u *Unit) follow(from *file, directive []token, dirs []string) {
	if textAt(directive, 1) != "include" || len(directive) < 3 || len(u.files) > clc.MaxIncludes {
		return
	}
	last := directive[len(directive)-1]
	found := include{start: directive[2].at, end: last.at + len(last.text)}
	name := from.text[found.start:found.end]
	if name[0] == '"' {
		dirs = append([]string{filepath.Dir(from.path)}, dirs...)
	} else if name[0] != '<' {
		return
	}
	if name = strings.Trim(name, `"<>`); filepath.IsAbs(name) {
		dirs = []string{""}
	}
	at := slices.IndexFunc(dirs, func(dir string) bool { return isFile(dir, name) })
	if at < 0 {
		if isHostOnly(name) {
			u.hostOnly = append(u.hostOnly, name)
		}
		return
	}
	// A header keeps one identity by whatever path it is reached, as #pragma once needs.
	path, err := filepath.Abs(filepath.Join(dirs[at], name))
	if found.file = slices.IndexFunc(u.files, func(f *file) bool { return f.path == path }); found.file <= 0 {
		text, readErr := os.ReadFile(path)
		if err != nil || readErr != nil || clc.CheckText(path, string(text)) != nil {
			return
		}
		found.file, u.files = len(u.files), append(u.files, &file{path: path, text: clc.Clean(string(text))})
	}
	found.name = name
	from.includes = append(from.includes, found)
}
