package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gpuyard/gpuyard/internal/backends"
)

const (
	maxListLength     = MaxQueues // the same for every list
	maxSpans          = 1 << 24
	maxRanksPerDevice = 4096
	maxTimeout        = 24 * 60 * 60
)

// key ties a name in the file to a field of one Config.
type key struct {
	name  string                 // dotted, as in pool.max
	read  func(*yaml.Node) error // sets the field
	check func() error           // validates the field, however it was set
	list  bool                   // whether a variable for it may hold YAML in brackets or braces
}

// keysOf is the one list of keys; files, variables, suggestions and validation all go by it.
func keysOf(c *Config) []key {
	return []key{
		keyword("backend", &c.Backend, append([]string{BackendAuto}, backends.Names()...)...),
		listField("devices", &c.Devices, readDevices, Devices.check),
		field("split", &c.Split, readInt, between(1, MaxSplit)),
		field("ranks_per_device", &c.RanksPerDevice, readIntOrAuto, between(0, maxRanksPerDevice)),
		field("devices_per_rank", &c.DevicesPerRank, readIntOrAuto, between(0, MaxHostDevices)),
		listField("queues", &c.Queues, readEach(readText), checkQueues),
		keyword("wait", &c.Wait, WaitAuto, WaitSpin, WaitSleep),
		field("debug", &c.Debug, readBool, nil),
		field("pool.initial", &c.Pool.Initial, readSize, Size.check),
		field("pool.max", &c.Pool.Max, readSize, checkLimit),
		keyword("pool.growth", &c.Pool.Growth, GrowthAuto, GrowthPages, GrowthSlabs),
		field("pool.log", &c.Pool.Log, readOutputFile, checkOutputFile),
		field("pool.sites", &c.Pool.Sites, readBool, nil),
		field("pinned.initial", &c.Pinned.Initial, readSize, Size.check),
		field("pinned.max", &c.Pinned.Max, readSize, checkLimit),
		field("host.devices", &c.Host.Devices, readInt, between(1, MaxHostDevices)),
		field("host.memory", &c.Host.Memory, readSize, checkHostMemory),
		keyword("copy.route", &c.Copy.Route, RouteAuto, RoutePeer, RouteStaged),
		field("kernels.cache", &c.Kernels.Cache, readCache, checkCache),
		listField("kernels.defines", &c.Kernels.Defines, readDefines, checkDefines),
		listField("kernels.include", &c.Kernels.Include, readEach(readPath), checkInclude),
		field("timeline.file", &c.Timeline.File, readOutputFile, checkOutputFile),
		field("timeline.spans", &c.Timeline.Spans, readInt, between(1, maxSpans)),
		field("mpi.library", &c.MPI.Library, readPath, func(name string) error { return checkText(name, maxTextBytes) }),
		field("mpi.timeout", &c.MPI.Timeout, readIntOrAuto, between(0, maxTimeout)),
	}
}

func field[T any](name string, value *T, read func(*yaml.Node) (T, error), check func(T) error) key {
	return key{
		name: name,
		read: func(node *yaml.Node) error {
			v, err := read(node)
			if err == nil {
				*value = v
			}
			return err
		},
		check: func() error {
			if check == nil {
				return nil
			}
			return check(*value)
		},
	}
}

func listField[T any](name string, value *T, read func(*yaml.Node) (T, error), check func(T) error) key {
	k := field(name, value, read, check)
	k.list = true
	return k
}

func keyword(name string, value *string, choices ...string) key {
	return field(name, value, readKeyword, oneOf(choices))
}

// keyNames holds every dotted name, and sectionNames the part before each dot.
var keyNames, sectionNames = func() (names, sections []string) {
	for _, k := range keysOf(new(Config)) {
		names = append(names, k.name)
		if section, _, dotted := strings.Cut(k.name, "."); dotted && !slices.Contains(sections, section) {
			sections = append(sections, section)
		}
	}
	return names, sections
}()

// namesIn returns what may be written directly inside a section, or at the top of the file if section is "".
func namesIn(section string) []string {
	var names []string
	for _, name := range keyNames {
		if first, rest, _ := strings.Cut(name, "."); section == "" {
			names = append(names, first)
		} else if first == section {
			names = append(names, rest)
		}
	}
	return slices.Compact(names)
}

// suggestKey says what an unknown key, written inside section, was probably meant to be.
func suggestKey(section, word string) string {
	if hint := likelyKey(section, word); hint != "" {
		return hint
	}
	return "use one of " + strings.Join(namesIn(section), ", ")
}

func likelyKey(section, word string) string {
	word = strings.ToLower(word)
	if homes := homesOf(word); len(homes) > 0 {
		return "check its indentation: it belongs " + strings.Join(homes, " or ")
	}
	siblings := namesIn(section)
	name := nearest(word, siblings)
	if name == "" && section == "" {
		name = nearest(strings.NewReplacer("_", ".", "-", ".").Replace(word), keyNames)
	}
	for _, sibling := range siblings {
		// max_size for max, init for initial.
		if name == "" && (strings.HasPrefix(word, sibling) || len(word) > 2 && strings.HasPrefix(sibling, word)) {
			name = sibling
		}
	}
	if name == "" {
		return ""
	}
	return "did you mean " + quote(name) + "?"
}

func homesOf(word string) []string {
	var homes []string
	if slices.Contains(namesIn(""), word) {
		homes = append(homes, "at the top level")
	}
	for _, section := range sectionNames {
		if slices.Contains(namesIn(section), word) {
			homes = append(homes, "under "+section)
		}
	}
	return homes
}
