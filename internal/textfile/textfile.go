// Package textfile turns the bytes of a file that a person may have saved into text, for all of gpuyard's readers.
package textfile

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader gives r as UTF-8 with no byte-order mark. A mark selects UTF-16; without one, the bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
