package cudasrc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/internal/clc"
)

// rewriting is a unit as NVRTC is given it. Every line keeps its number.
type rewriting struct {
	*Unit
	headers map[string]string
	files   []rewritten // as the unit's
}

type rewritten struct {
	text  string
	edits []edit // in order
}

// edit replaces a part of a text.
type edit struct {
	start, end int
	text       string
}

// rewrite makes the changes, and gives the user's headers new names, so that the compiler reads them as changed.
func (u *Unit) rewrite(changesOf func([]*declaration) []change) *rewriting {
	r := &rewriting{Unit: u, headers: maps.Clone(standardHeaders())}
	r.headers[hideMacros], r.headers[showMacros] = u.macroSwitches()
	for _, name := range u.hostOnly {
		r.headers[name] = cmp.Or(r.headers[name], "\n")
	}
	for i, f := range u.files {
		r.files = append(r.files, r.apply(i, changesOf(f.declarations)))
		if i > 0 {
			r.headers[fmt.Sprint("gpuyard-header-", i)] = f.standalone(r.files[i].text)
		}
	}
	return r
}

// plainName is what the compiler's messages call the file.
func (f *file) plainName() string { return clc.PlainName(f.path) }

func (f *file) standalone(text string) string {
	return clc.Input{Name: f.plainName(), Text: text}.Standalone()
}

func (r *rewriting) apply(index int, changes []change) rewritten {
	f := r.Unit.files[index]
	edits := append(r.movedAttributes(f, changes), f.answers...)
	for _, c := range changes {
		edits = append(edits, r.blank(c)...)
	}
	for _, in := range f.includes {
		within := func(c change) bool {
			return len(c.tokens) > 0 && c.tokens[0].at < in.start && in.start < c.tokens[len(c.tokens)-1].at
		}
		name := fmt.Sprint("gpuyard-header-", in.file)
		if in.file == 0 {
			name = r.wrap(index, in)
		} else if slices.ContainsFunc(changes, within) {
			name = r.directivesOf(in.file)
		}
		edits = append(edits, edit{in.start, in.end, "<" + name + ">"})
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	var text strings.Builder
	done := 0
	for _, e := range edits {
		text.WriteString(f.text[done:e.start] + e.text)
		done = e.end
	}
	return rewritten{text.String() + f.text[done:], edits}
}

// blank leaves out a change's tokens, but for those that set the packing of later structs.
func (r *rewriting) blank(c change) (edits []edit) {
	if len(c.tokens) == 0 {
		return nil
	}
	for at := 0; at < len(c.tokens); at++ {
		t := c.tokens[at]
		if r.words.pragma[t.text] {
			if end := callEnd(c.tokens, at); r.macros.setsPacking(c.tokens[at:end]) {
				at = end - 1
				continue
			}
		}
		edits = append(edits, blanked(t))
	}
	// The text follows the last token that is not in a dead branch of a condition.
	last := len(c.tokens) - 1
	for last > 0 && c.tokens[last].inert {
		last--
	}
	return append(edits, edit{c.tokens[last].end(), c.tokens[last].end(), c.text})
}

// blanked leaves out a token, and keeps its line ends.
func blanked(t token) edit {
	return edit{t.at, t.end(), " " + strings.Repeat("\n", strings.Count(t.text, "\n"))}
}

// directivesOf names a header that has a file's directives and none of its code.
func (r *rewriting) directivesOf(index int) string {
	f, name := r.Unit.files[index], fmt.Sprint("gpuyard-directives-", index)
	if _, made := r.headers[name]; !made {
		r.headers[name] = "" // the file may include itself
		r.headers[name] = f.standalone(r.apply(index, []change{{tokens: f.code}}).text)
	}
	return name
}

// wrap names a header that includes one of the toolkit's or of ours, with nvcc's macros hidden from it.
func (r *rewriting) wrap(index int, in include) string {
	f, name := r.Unit.files[index], fmt.Sprintf("gpuyard-include-%d-%d", index, in.start)
	r.headers[name] = fmt.Sprintf("#include <%s>\n#line %d \"%s\"\n#include %s\n#include <%s>\n", hideMacros,
		1+strings.Count(f.text[:in.start], "\n"), f.plainName(), f.text[in.start:in.end], showMacros)
	return name
}

// original gives the offset in a file that an offset in its rewritten text comes from.
func (r rewritten) original(offset int) int {
	growth := 0
	for _, e := range r.edits {
		if offset < e.start+growth {
			break
		}
		if offset < e.start+growth+len(e.text) {
			return e.end - 1
		}
		growth += len(e.text) - (e.end - e.start)
	}
	return offset - growth
}
