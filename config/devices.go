package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	devicesAll       = "all"
	devicesLocalRank = "local-rank"
)

// Devices says which devices to open. The zero value selects all of them. At most one field may be set.
type Devices struct {
	LocalRank bool       // the devices that belong to this process's rank on its node; see [DetectRank]
	List      []Selector // these devices, in this order
}

// String returns "all", "local-rank" or the selectors separated by commas, as GPUYARD_DEVICES takes them.
func (d Devices) String() string {
	if d.LocalRank {
		return devicesLocalRank
	}
	if len(d.List) == 0 {
		return devicesAll
	}
	names := make([]string, len(d.List))
	for i, s := range d.List {
		names[i] = s.String()
	}
	return strings.Join(names, ",")
}

// MarshalJSON writes "all", "local-rank" or a list in which plain indexes are numbers.
func (d Devices) MarshalJSON() ([]byte, error) {
	if d.LocalRank || len(d.List) == 0 {
		return json.Marshal(d.String())
	}
	items := make([]json.RawMessage, len(d.List))
	for i, s := range d.List {
		if items[i] = []byte(s.String()); indexPattern.Match(items[i]) {
			continue
		}
		var err error
		if items[i], err = json.Marshal(s.String()); err != nil {
			return nil, err
		}
	}
	return json.Marshal(items)
}

// MarshalYAML writes the same forms as [Devices.MarshalJSON].
func (d Devices) MarshalYAML() (any, error) {
	if d.LocalRank || len(d.List) == 0 {
		return d.String(), nil
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, s := range d.List {
		item := &yaml.Node{Kind: yaml.ScalarNode, Value: s.String()}
		if !indexPattern.MatchString(item.Value) {
			item.Style = yaml.DoubleQuotedStyle // YAML 1.1 readers take 0000:01:00.0 for a number in base 60
		}
		list.Content = append(list.Content, item)
	}
	return list, nil
}

// UnmarshalJSON reads what the devices key of a file accepts.
func (d *Devices) UnmarshalJSON(data []byte) error { return yaml.Unmarshal(data, d) }

// UnmarshalYAML reads what the devices key of a file accepts.
func (d *Devices) UnmarshalYAML(node *yaml.Node) error {
	devices, err := readDevices(node)
	if err != nil {
		return fmt.Errorf("config: devices: %w", err)
	}
	*d = devices
	return nil
}

func readDevices(node *yaml.Node) (Devices, error) {
	items := listItems(node)
	if len(items) == 0 {
		return Devices{}, errors.New("the list is empty; name a device, or write all")
	}
	var d Devices
	for _, item := range items {
		text, err := deviceText(item)
		if err != nil {
			return d, onLine(item, err)
		}
		if word := strings.ToLower(text); word == devicesAll || word == devicesLocalRank {
			if len(items) > 1 {
				return d, onLine(item, fmt.Errorf("%s cannot be part of a list; write it alone", word))
			}
			return Devices{LocalRank: word == devicesLocalRank}, nil
		}
		selector, err := parseSelector(text)
		if err != nil {
			if word := nearest(text, []string{devicesAll, devicesLocalRank}); word != "" {
				err = fmt.Errorf("%s is not a device; did you mean %s?", quote(text), quote(word))
			}
			return d, onLine(item, err)
		}
		d.List = append(d.List, selector)
	}
	return d, nil
}

// deviceText also takes "cuda: 0", which the space turns into a mapping.
func deviceText(node *yaml.Node) (string, error) {
	if node.Kind != yaml.MappingNode || len(node.Content) != 2 {
		return readText(node)
	}
	device, err := readText(resolve(node.Content[1]))
	return resolve(node.Content[0]).Value + ":" + device, err
}

func (d Devices) check() error {
	if d.LocalRank && len(d.List) > 0 {
		return errors.New("both LocalRank and List are set; keep one of the two")
	}
	if err := checkLength(len(d.List)); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, s := range d.List {
		if err := s.check(); err != nil {
			return err
		}
		if seen[s.String()] {
			return fmt.Errorf("%s is listed twice; to use one device as several, set split", s)
		}
		seen[s.String()] = true
	}
	return nil
}
