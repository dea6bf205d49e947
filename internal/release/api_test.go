package release

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const (
	module  = "github.com/gpuyard/gpuyard"
	apiFile = "testdata/api.txt"
)

var update = flag.Bool("update", false, "add new features to "+apiFile)

// The file lists one feature a line, as Go's own api directory does. A program can depend on any line, so lines are
// only ever added.
func TestTheExportedAPIOnlyGrows(t *testing.T) {
	text, err := os.ReadFile(apiFile)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	current := append(exportedFeatures(t), headerFeatures(t, read(t, header))...)
	assert.Empty(t, lacking(promised, current), "programs that use these would stop compiling")

	added := lacking(current, promised)
	if *update {
		all := slices.Sorted(slices.Values(append(promised, added...)))
		require.NoError(t, os.WriteFile(apiFile, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	assert.Empty(t, added, "to promise these, run: go test ./internal/release -update")
}

func lacking(wanted, have []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(line string) bool { return slices.Contains(have, line) })
}

func exportedFeatures(t *testing.T) (features []string) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, module+"/...")
	require.NoError(t, err)
	for _, p := range loaded {
		require.Empty(t, p.Errors)
		if p.Name == "main" || strings.Contains(p.PkgPath, "/internal") {
			continue
		}
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				for _, feature := range featuresOf(object) {
					features = append(features, strings.TrimPrefix(p.PkgPath, module+"/")+": "+feature)
				}
			}
		}
	}
	return features
}

func featuresOf(object types.Object) []string {
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), spell(o.Type()), o.Val().ExactString())}
	case *types.Func:
		return []string{"func " + o.Name() + spellSignature(o.Signature())}
	case *types.TypeName:
		if o.IsAlias() {
			return []string{"type " + o.Name() + " = " + spell(types.Unalias(o.Type()))}
		}
		return featuresOfType(o.Name(), o.Type().(*types.Named))
	}
	return []string{"var " + object.Name() + " " + spell(object.Type())}
}

func featuresOfType(name string, named *types.Named) (features []string) {
	head := "type " + name + spellTypeParams(named.TypeParams())
	switch u := named.Underlying().(type) {
	case *types.Struct:
		features = append(features, head+" struct")
		for i := range u.NumFields() {
			if f := u.Field(i); f.Exported() {
				key, _, _ := strings.Cut(reflect.StructTag(u.Tag(i)).Get("json"), ",")
				features = append(features, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, f.Name(), spell(f.Type()), key)))
			}
		}
		if types.Comparable(named) {
			features = append(features, head+" is comparable")
		}
	case *types.Interface:
		// A new method breaks whoever implements the interface, unless nobody outside can.
		var methods []string
		for m := range u.Methods() {
			if methods = append(methods, m.Name()); !m.Exported() {
				methods = []string{"sealed"}
				break
			}
		}
		features = append(features, head+" interface { "+strings.Join(methods, ", ")+" }")
	default:
		features = append(features, head+" "+spell(u))
	}
	onValue := types.NewMethodSet(named)
	for _, set := range []*types.MethodSet{onValue, types.NewMethodSet(types.NewPointer(named))} {
		for m := range set.Methods() {
			receiver := name
			if set != onValue {
				receiver = "*" + name
			}
			if o := m.Obj(); o.Exported() && (set == onValue || onValue.Lookup(o.Pkg(), o.Name()) == nil) {
				signature := spellSignature(m.Type().(*types.Signature))
				features = append(features, fmt.Sprintf("method (%s) %s%s", receiver, o.Name(), signature))
			}
		}
	}
	return features
}

func spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		return "func" + spellSignature(s)
	}
	return types.TypeString(t, (*types.Package).Name)
}

// spellSignature leaves out the parameters' names, on which no caller depends.
func spellSignature(s *types.Signature) string {
	list := func(tuple *types.Tuple) (all []string) {
		for v := range tuple.Variables() {
			all = append(all, spell(v.Type()))
		}
		return all
	}
	params := list(s.Params())
	if s.Variadic() {
		params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
	}
	text := spellTypeParams(s.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	if s.Results().Len() != 0 {
		text += " (" + strings.Join(list(s.Results()), ", ") + ")"
	}
	return text
}

func spellTypeParams(list *types.TypeParamList) string {
	var all []string
	for p := range list.TypeParams() {
		all = append(all, p.Obj().Name()+" "+spell(p.Constraint()))
	}
	if all == nil {
		return ""
	}
	return "[" + strings.Join(all, ", ") + "]"
}
