package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The readers here go by a value's text, not by the type that YAML would give it, so 010 is ten, a queue may be called
// "no", and a variable reads exactly as the file does.

func readText(node *yaml.Node) (string, error) {
	switch node.Kind {
	case yaml.SequenceNode:
		return "", errors.New("found a list; give one value")
	case yaml.MappingNode:
		return "", errors.New("found keys where a value belongs; check the indentation, or put the text in quotes")
	}
	if isNull(node) {
		return "", errors.New("an entry is empty; remove it, or put it in quotes")
	}
	return strings.TrimSpace(node.Value), nil
}

func readKeyword(node *yaml.Node) (string, error) {
	text, err := readText(node)
	return strings.ToLower(text), err
}

var wholeNumber = regexp.MustCompile(`^([-+]?\d+(?:_\d+)*)(?:\.0)?$`)

func readInt(node *yaml.Node) (int, error) {
	text, err := readText(node)
	if err != nil {
		return 0, err
	}
	parts := wholeNumber.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%s is not a whole number; write digits only, as in 4", quote(text))
	}
	n, err := strconv.Atoi(strings.ReplaceAll(parts[1], "_", ""))
	if err != nil {
		return 0, fmt.Errorf("%s is far out of range", quote(text))
	}
	return n, nil
}

// readIntOrAuto gives 0 for auto.
func readIntOrAuto(node *yaml.Node) (int, error) {
	if word, err := readKeyword(node); err == nil && word == "auto" {
		return 0, nil
	}
	return readInt(node)
}

var switchWords = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func readBool(node *yaml.Node) (bool, error) {
	word, err := readKeyword(node)
	if err != nil {
		return false, err
	}
	if on, known := switchWords[word]; known {
		return on, nil
	}
	if word == "0" || word == "1" {
		return word == "1", nil
	}
	return false, fmt.Errorf("%s is neither on nor off; write true or false", quote(word))
}

func readSize(node *yaml.Node) (Size, error) {
	text, err := readText(node)
	if err != nil {
		return Size{}, err
	}
	return parseSize(text)
}

// readPath expands a leading ~ as a shell would, rather than have a directory of that name made.
func readPath(node *yaml.Node) (string, error) {
	path, err := readText(node)
	if strings.HasPrefix(path, "$") {
		return "", fmt.Errorf("variables are not expanded in %s; write the path out, or start it with ~/", quote(path))
	}
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot expand %s: %w", quote(path), err)
	}
	return filepath.Join(home, path[1:]), nil
}

// readOutputFile takes "off" for no file, which is how a variable cancels the file's setting.
func readOutputFile(node *yaml.Node) (string, error) {
	path, err := readPath(node)
	on, isSwitch := switchWords[strings.ToLower(path)]
	if !isSwitch {
		return path, err
	}
	if on {
		return "", fmt.Errorf("%s is not a file; give the name of the file to write", quote(path))
	}
	return "", nil
}

func readCache(node *yaml.Node) (string, error) {
	path, err := readPath(node)
	word := strings.ToLower(path)
	// Tools that speak YAML 1.1 rewrite off as false.
	switch on, isSwitch := switchWords[word]; {
	case on || word == CacheAuto:
		return CacheAuto, nil
	case isSwitch:
		return CacheOff, nil
	}
	return path, err
}

// listItems returns the entries of a list. A lone value is a list too, of as many entries as commas separate.
func listItems(node *yaml.Node) []*yaml.Node {
	var items []*yaml.Node
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range node.Content {
			items = append(items, resolve(item))
		}
	case yaml.ScalarNode:
		for text := range strings.SplitSeq(node.Value, ",") {
			if strings.TrimSpace(text) != "" {
				items = append(items, textNode(text, node.Line))
			}
		}
	default:
		items = append(items, node)
	}
	return items
}

func readEach(read func(*yaml.Node) (string, error)) func(*yaml.Node) ([]string, error) {
	return func(node *yaml.Node) ([]string, error) {
		values := []string{}
		for _, item := range listItems(node) {
			value, err := read(item)
			if err != nil {
				return nil, onLine(item, err)
			}
			values = append(values, value)
		}
		return values, nil
	}
}

// readDefines takes a mapping, or a list of NAME=VALUE. A name without a value is 1, as with a compiler's -D.
func readDefines(node *yaml.Node) (map[string]string, error) {
	var pairs []entry
	if node.Kind == yaml.MappingNode {
		pairs = entries(node, strings.TrimSpace)
	} else {
		for _, item := range listItems(node) {
			text, err := readText(item)
			if err != nil {
				return nil, onLine(item, err)
			}
			name, value, hasValue := strings.Cut(text, "=")
			if !hasValue {
				value = "1"
			}
			pairs = append(pairs, entry{textNode(strings.TrimSpace(name), item.Line), textNode(value, item.Line)})
		}
	}
	defines := map[string]string{}
	for _, pair := range pairs {
		name := pair.key.Value
		if _, repeated := defines[name]; repeated {
			return nil, onLine(pair.key, fmt.Errorf("duplicate macro %s; keep one of the two", quote(name)))
		}
		value, err := "1", error(nil)
		if !isNull(pair.value) {
			value, err = readText(pair.value)
		}
		if err = errors.Join(err, checkDefine(name, value)); err != nil {
			return nil, onLine(pair.key, err)
		}
		defines[name] = value
	}
	return defines, nil
}
