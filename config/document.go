package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/gpuyard/gpuyard/internal/textfile"
)

// maxNodes bounds a document with its aliases expanded, which can be exponentially larger than its file.
const maxNodes = 100_000

// document is parsed YAML that is small and shallow enough to walk, aliases included, without further care.
type document struct {
	root    *yaml.Node          // nil if there is no content
	aliased map[*yaml.Node]bool // anchors that are used
	nodes   int                 // with aliases expanded, as is bytes
	bytes   int
}

// parseDocument's errors carry their line, where there is one, for lineOf.
func parseDocument(data []byte) (*document, error) {
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("larger than the limit of %s; is this a configuration file?", Bytes(MaxFileBytes))
	}
	text, err := plainText(data)
	if err != nil {
		return nil, err
	}
	roots, err := parseYAML(text)
	if err != nil {
		return nil, explainSyntax(text, err)
	}
	doc := &document{aliased: map[*yaml.Node]bool{}}
	if len(roots) == 0 {
		return doc, nil
	}
	if len(roots) > 1 {
		return nil, onLine(roots[1], errors.New("a second document starts here; remove the --- above it"))
	}
	doc.root = roots[0]
	return doc, doc.measure(doc.root, 1)
}

// parseYAML returns the root of each document that has content.
func parseYAML(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(node.Content) > 0 && !isNull(node.Content[0]) {
			roots = append(roots, node.Content[0])
		}
	}
}

// tidy undoes what editors and web pages do to line ends and spaces.
var tidy = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "")

// plainText returns data as UTF-8 with plain line ends and no line of spaces alone.
func plainText(data []byte) (string, error) {
	// The manual promises UTF-16 without a byte-order mark, whose first character's zero tells the order.
	mark := map[int]string{0: "\xfe\xff", 1: "\xff\xfe"}[bytes.IndexByte(data, 0)]
	data, err := io.ReadAll(textfile.NewReader(strings.NewReader(mark + string(data))))
	if err != nil {
		return "", fmt.Errorf("not text: %w", err)
	}
	lines := strings.Split(tidy.Replace(string(data)), "\n")
	for i, line := range lines {
		if content := strings.TrimLeft(line, " \t"); content == "" || content[0] == '#' {
			lines[i] = "" // whatever its tabs or its encoding, it says nothing
		} else if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", lineError{errors.New("not UTF-8 or UTF-16 text; save the file as UTF-8"), i + 1}
		}
	}
	return strings.Join(lines, "\n"), nil
}

var errTooDeep = fmt.Errorf("nested more deeply than the limit of %d; no key needs more than 4", MaxNesting)

func (d *document) measure(node *yaml.Node, depth int) error {
	if depth > MaxNesting {
		return onLine(node, errTooDeep)
	}
	if d.nodes++; d.nodes > maxNodes {
		return onLine(node, fmt.Errorf("more than the limit of %d values, with aliases expanded", maxNodes))
	}
	if d.bytes += len(resolve(node).Value); d.bytes > MaxFileBytes {
		return onLine(node, fmt.Errorf("larger than the limit of %s, with aliases expanded", Bytes(MaxFileBytes)))
	}
	if node.Kind == yaml.AliasNode {
		d.aliased[node.Alias] = true
	}
	for _, child := range resolve(node).Content {
		if err := d.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func textNode(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: line}
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, duplicates included, then those that << merges in and it does not override.
// Two keys are the same if fold makes them equal. A << that holds no mapping stays, for the caller to refuse.
func entries(mapping *yaml.Node, fold func(string) string) []entry {
	var all []entry
	var merged []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		e := entry{resolve(mapping.Content[i]), resolve(mapping.Content[i+1])}
		if e.key.ShortTag() != "!!merge" || e.value.Kind == yaml.ScalarNode {
			all = append(all, e)
			continue
		}
		for _, source := range listItems(e.value) {
			if source.Kind == yaml.MappingNode {
				merged = append(merged, source)
			} else {
				all = append(all, e)
			}
		}
	}
	taken := map[string]bool{}
	marked := 0
	for _, source := range merged {
		for ; marked < len(all); marked++ {
			taken[fold(all[marked].key.Value)] = true
		}
		for _, e := range entries(source, fold) {
			if !taken[fold(e.key.Value)] {
				all = append(all, e)
			}
		}
	}
	return all
}
