package clc

import (
	"fmt"
	"strings"
)

// PlainName is a file's name in a form that every compiler takes in #line, and copies into its assembly, as it is.
func PlainName(name string) string {
	var plain strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?' {
			fmt.Fprintf(&plain, "%%%02X", c)
		} else {
			plain.WriteByte(c)
		}
	}
	return plain.String()
}
