//go:build cgo && unix

package opencl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// argumentInfo has the driver keep the names and types of parameters.
const argumentInfo = "-cl-kernel-arg-info"

// invocation is a source as the driver takes it. Its options are one string, and drivers disagree on quoting. So a
// definition that would need quotes moves into the text, and such a folder is reached through a symbolic link.
type invocation struct {
	text, options string
	kernels       map[string]backend.KernelText
	linkFolder    string   // temporary; empty if there is none
	standIns      []string // pairs of what the compiler was told, such as a link, and what the user wrote
}

func needsQuotes(word string) bool { return strings.ContainsAny(word, " \t\v\f\"'\\") }

// prepare leaves the invocation to be closed, even if it fails.
func (in *invocation) prepare(src backend.Source) error {
	var text strings.Builder
	in.kernels = src.Kernels
	for _, kernel := range src.Kernels {
		if kernel.IgnoresGroups {
			text.WriteString(surplusPrelude)
			break
		}
	}
	options := []string{argumentInfo}
	for _, option := range src.Options {
		switch {
		case strings.ContainsAny(option, "\x00\r\n"):
			return failure(backend.ErrRefused, "build", "the option %q is not one line of text", option)
		case !needsQuotes(option):
			options = append(options, option)
		case strings.HasPrefix(option, "-D"):
			name, definition, given := strings.Cut(option[2:], "=")
			if !given {
				definition = "1"
			}
			fmt.Fprintf(&text, "#define %s %s\n\n", name, definition) // the empty line absorbs a last backslash
		case strings.HasPrefix(option, "-I"):
			link, err := in.link(option[2:])
			if err != nil {
				return failure(nil, "build", "linking to the include folder %q: %v", option[2:], err)
			}
			options = append(options, "-I"+link)
		default:
			return failure(backend.ErrRefused, "build", "the option %q has a space, quote or backslash", option)
		}
	}
	name := cmp.Or(src.Name, "source.cl")
	quoted := quoteName.Replace(name)
	fmt.Fprintf(&text, "#line 1 \"%s\"\n", quoted)
	in.standIns = append(in.standIns, quoted, name) // Intel's compiler repeats it with its escapes
	text.WriteString(strings.TrimPrefix(src.Text, "\uFEFF"))
	in.text, in.options = text.String(), strings.Join(options, " ")
	return nil
}

func (in *invocation) link(folder string) (string, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	if in.linkFolder == "" {
		parent := os.TempDir()
		if needsQuotes(parent) {
			parent = "/tmp"
		}
		if in.linkFolder, err = os.MkdirTemp(parent, "gpuyard-include-"); err != nil {
			return "", err
		}
	}
	link := filepath.Join(in.linkFolder, strconv.Itoa(len(in.standIns))+".link")
	in.standIns = append(in.standIns, link, folder)
	return link, os.Symlink(folder, link)
}

func (in *invocation) close() {
	if in.linkFolder != "" {
		_ = os.RemoveAll(in.linkFolder) // a stray temporary link is no reason to fail a build
	}
}
