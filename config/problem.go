package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/hbollon/go-edlib"
	"go.yaml.in/yaml/v3"
)

// maxProblems bounds a report, since a file of some other kind is wrong on every line.
const maxProblems = 10

// origin is where a value came from: a file, a line of one, a variable or, if zero, the program.
type origin struct {
	name string // of the file or variable
	line int
}

func (o origin) String() string {
	switch {
	case o.line == 0:
		return o.name
	case o.name == "":
		return fmt.Sprintf("line %d", o.line)
	}
	return fmt.Sprintf("%s:%d", o.name, o.line)
}

// report returns err as users see it: the package, the origin, then the fault.
func (o origin) report(err error) error {
	if o == (origin{}) {
		return fmt.Errorf("config: %w", err)
	}
	return fmt.Errorf("config: %s: %w", o, err)
}

// lineError places a fault on a line of its own, which for an entry of a list is not the line of its key.
type lineError struct {
	error
	line int
}

func onLine(node *yaml.Node, err error) error { return lineError{err, node.Line} }

// lineOf returns the line that err carries, or else fallback.
func lineOf(err error, fallback int) int {
	if placed, ok := errors.AsType[lineError](err); ok && placed.line > 0 {
		return placed.line
	}
	return fallback
}

func joinProblems(problems []error) error {
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems:maxProblems], errors.New("config: further problems are not shown"))
	}
	return errors.Join(problems...)
}

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	const limit = 80
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "..."
	}
	return strconv.Quote(text)
}

// suggest names the choice that word was probably meant to be, or else all of them.
func suggest(word string, choices []string) string {
	if choice := nearest(word, choices); choice != "" {
		return "did you mean " + quote(choice) + "?"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// nearest returns the choice that is a slip or two of the keyboard from word, or "" if there is none.
func nearest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, fewest := "", 3
	for _, choice := range choices {
		allowed := 1
		if len(choice) > 5 {
			allowed = 2
		}
		if len(word) > len(choice)+allowed {
			continue
		}
		slips := edlib.OSADamerauLevenshteinDistance(word, strings.ToLower(choice)) // a swap is one slip
		if slips <= allowed && slips < fewest {
			best, fewest = choice, slips
		}
	}
	return best
}
