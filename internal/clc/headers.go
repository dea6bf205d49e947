package clc

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// headerName reads "name" or <name> at the start of tokens.
func headerName(tokens []token) (name string, quoted, ok bool) {
	if len(tokens) > 0 && tokens[0].kind == stringToken {
		return tokens[0].text[1 : len(tokens[0].text)-1], true, true
	}
	if len(tokens) > 0 && tokens[0].is("<") {
		if end := slices.IndexFunc(tokens, func(t token) bool { return t.is(">") }); end > 0 {
			return spell(tokens[1:end]), false, true
		}
	}
	return "", false, false
}

// candidates lists where a header may be, in the order of search.
func candidates(name string, quoted bool, includer string, include []string) []string {
	if filepath.IsAbs(name) {
		return []string{name}
	}
	if quoted && includer != "" {
		include = append([]string{filepath.Dir(includer)}, include...)
	}
	paths := make([]string, len(include))
	for i, dir := range include {
		if strings.Contains(name, "..") { // which leads to the parent of where a link points
			if resolved, err := filepath.EvalSymlinks(dir); err == nil {
				dir = resolved
			}
		}
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

// readHeader reads regular files only, since opening a pipe could block for ever.
func readHeader(path string) (text string, found bool, err error) {
	if info, statErr := os.Stat(path); statErr != nil || !info.Mode().IsRegular() {
		return "", false, nil //nolint:nilerr // the search goes on
	}
	f, err := os.Open(path)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, MaxSourceBytes+1))
	if err == nil && len(data) > MaxSourceBytes {
		err = fmt.Errorf("the header %s passes the limit of %d bytes", path, MaxSourceBytes)
	}
	return string(data), err == nil, err
}
