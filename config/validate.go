package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gpuyard/gpuyard/internal/backends"
)

const (
	maxNameBytes = 256  // a queue's or a macro's name
	maxTextBytes = 4096 // a path or a macro's value
)

// Validate reports every value that is out of range or contradicts another, one a line. It asks no driver, so whether
// the devices exist and have the memory is for devmgr.Open to say.
func (c Config) Validate() error {
	if c.Backend == "" && c.Split == 0 && c.Wait == "" {
		return errors.New("config: the zero Config is not valid; start from config.Default()")
	}
	if problems := c.badValues(nil); len(problems) > 0 {
		return joinProblems(problems)
	}
	return joinProblems(c.contradictions(nil))
}

// badValues checks each key alone. origins says where each key that has one was set.
func (c Config) badValues(origins map[string]origin) []error {
	var problems []error
	for _, k := range keysOf(&c) {
		if err := k.check(); err != nil {
			problems = append(problems, origins[k.name].report(fmt.Errorf("%s: %w", k.name, err)))
		}
	}
	return problems
}

// contradictions checks keys against each other, which means something only once each is right alone.
func (c Config) contradictions(origins map[string]origin) []error {
	var problems []error
	// clash blames the first key if it was set, and says where the second one was.
	clash := func(first, second, message string) {
		at, other := origins[first], origins[second]
		if at == (origin{}) {
			at = other
		} else if other != (origin{}) {
			message += " (" + second + " is from " + other.String() + ")"
		}
		problems = append(problems, at.report(errors.New(message)))
	}
	checkOrder := func(section string, initial, limit Size, total int64) {
		if total == 0 && initial.share != limit.share {
			return
		}
		if total == 0 {
			total = math.MaxInt64
		}
		if initial.Of(total) > limit.Of(total) {
			clash(section+".initial", section+".max", fmt.Sprintf(
				"%[1]s.initial, %[2]s, is above %[1]s.max, %[3]s; lower the first or raise the second",
				section, initial, limit))
		}
	}
	var capacity int64 // of a device, where the configuration alone settles it
	if c.onHostOnly() {
		capacity = c.Host.Memory.bytes
	}
	if capacity > 0 && c.Pool.Initial.Of(capacity) > capacity {
		clash("pool.initial", "host.memory", fmt.Sprintf(
			"pool.initial, %s, is above host.memory, %s; lower the first or raise the second",
			c.Pool.Initial, c.Host.Memory))
	} else {
		checkOrder("pool", c.Pool.Initial, c.Pool.Max, capacity)
	}
	checkOrder("pinned", c.Pinned.Initial, c.Pinned.Max, 0)
	if c.Pool.Log != "" && filepath.Clean(c.Pool.Log) == filepath.Clean(c.Timeline.File) {
		clash("timeline.file", "pool.log", "timeline.file and pool.log name the same file; give each its own")
	}
	return problems
}

func (c Config) onHostOnly() bool {
	return backends.Named(c.Backend).Simulated && !slices.ContainsFunc(c.Devices.List, func(s Selector) bool {
		return s.Backend != "" && s.Backend != c.Backend
	})
}

func oneOf(choices []string) func(string) error {
	return func(word string) error {
		if slices.Contains(choices, word) {
			return nil
		}
		return fmt.Errorf("unknown value %s; %s", quote(word), suggest(word, choices))
	}
}

func between(least, most int) func(int) error {
	return func(n int) error {
		if n < least || n > most {
			return fmt.Errorf("%d is out of range; use %d to %d", n, least, most)
		}
		return nil
	}
}

func checkLength(entries int) error {
	if entries > maxListLength {
		return fmt.Errorf("%d entries are too many; the limit is %d", entries, maxListLength)
	}
	return nil
}

// checkLimit refuses a limit that leaves room for nothing, which is a forgotten unit or 0 meant as "no limit".
func checkLimit(s Size) error {
	if err := s.check(); err != nil {
		return err
	}
	if s.Of(math.MaxInt64) == 0 {
		return fmt.Errorf("%s leaves room for nothing; for all the memory write 100%%", s)
	}
	if !s.share && s.bytes < shareAlignment {
		return fmt.Errorf("%[1]d bytes leave room for nothing; add a unit, such as %[1]dGiB or %%", s.bytes)
	}
	return nil
}

func checkHostMemory(s Size) error {
	if s.share || s.bytes < shareAlignment {
		return fmt.Errorf("%s cannot be a device's memory; give bytes with a unit, as in 4GiB", s)
	}
	return nil
}

func checkText(text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s is %d bytes long; the limit is %d", quote(text), len(text), limit)
	}
	isControl := func(r rune) bool { return r != '\t' && unicode.IsControl(r) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isControl) {
		return fmt.Errorf("%s holds a line break or a character that is not text; remove it", quote(text))
	}
	return nil
}

func checkQueues(names []string) error {
	if err := checkLength(len(names)); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, name := range names {
		if name == "" {
			return errors.New("a name is empty; remove it")
		}
		if err := checkText(name, maxNameBytes); err != nil {
			return err
		}
		if seen[name] {
			return fmt.Errorf("%s is listed twice; give each queue its own name", quote(name))
		}
		seen[name] = true
	}
	return nil
}

var (
	placeholders       = []string{"{rank}", "{pid}", "{device}"}
	placeholderPattern = regexp.MustCompile(`\{\w*\}`)
	macroName          = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

func checkOutputFile(path string) error {
	for _, found := range placeholderPattern.FindAllString(path, -1) {
		if !slices.Contains(placeholders, found) {
			return fmt.Errorf("unknown placeholder %s; %s", quote(found), suggest(found, placeholders))
		}
	}
	return checkText(path, maxTextBytes)
}

func checkCache(cache string) error {
	if cache == "" {
		return errors.New("the value is empty; write auto, off or a directory")
	}
	return checkText(cache, maxTextBytes)
}

func checkInclude(directories []string) error {
	for _, directory := range directories {
		if directory == "" {
			return errors.New("a directory is empty text; write . for the working directory")
		}
		if err := checkText(directory, maxTextBytes); err != nil {
			return err
		}
	}
	return checkLength(len(directories))
}

func checkDefines(defines map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(defines)) {
		if err := checkDefine(name, defines[name]); err != nil {
			return err
		}
	}
	return checkLength(len(defines))
}

func checkDefine(name, value string) error {
	if !macroName.MatchString(name) {
		return fmt.Errorf("%s is not a macro's name; use letters, digits and _, as in BLOCK_X", quote(name))
	}
	if strings.HasSuffix(value, `\`) {
		return fmt.Errorf("%s ends in a backslash, which would swallow a line of source; remove it", quote(value))
	}
	return errors.Join(checkText(name, maxNameBytes), checkText(value, maxTextBytes))
}
