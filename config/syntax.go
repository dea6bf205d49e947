package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// maxSearchedBytes keeps the refusal of a huge file quick, since finding a fault means parsing again several times.
const maxSearchedBytes = 64 << 10

const missingSpaceHint = "write key: value, with a colon and a space"

var (
	syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent     = regexp.MustCompile(`^ *\t`)
	missingSpace  = regexp.MustCompile(`^\s*[\w.]+(:\S|\s*=)`)
	leadingBrace  = regexp.MustCompile(`: +\{\w+\}\S`)
)

// explainSyntax gives the parser's error the line at fault and a suggestion.
func explainSyntax(text string, err error) error {
	reported, message := splitSyntaxError(err)
	if strings.Contains(message, "exceeded max depth") {
		return lineError{errTooDeep, reported}
	}
	lines := slices.Collect(strings.Lines(text))
	fault := min(reported, len(lines))
	if len(text) <= maxSearchedBytes {
		// The parser names the start of the enclosing block, or no line. The fault is in the first line from there on
		// at which the file, cut short, fails in the same way.
		fault += sort.Search(len(lines)-fault, func(extra int) bool {
			_, cutErr := parseYAML(strings.Join(lines[:fault+extra], ""))
			if cutErr == nil {
				return false
			}
			_, cutMessage := splitSyntaxError(cutErr)
			return cutMessage == message
		})
	}

	line, hint := lines[fault-1], "check the indentation, brackets and quotes"
	switch {
	case tabIndent.MatchString(line):
		return lineError{errors.New("a tab is used for indentation, which YAML forbids; use spaces"), fault}
	case strings.HasPrefix(line, "```"):
		hint = "remove the lines of backticks, which belong to the page that this was copied from"
	case strings.Contains(message, "unknown anchor"):
		hint = "define the anchor above this line, or put the value in quotes"
	case strings.Contains(message, "expected ','"):
	case leadingBrace.MatchString(line):
		hint = "put a value that starts with { in quotes"
	case missingSpace.MatchString(line):
		hint = missingSpaceHint
	case fault > 1 && missingSpace.MatchString(lines[fault-2]): // read as text that runs on into the next line
		fault, hint = fault-1, missingSpaceHint
	}
	return lineError{fmt.Errorf("not valid YAML: %s; %s", message, hint), fault}
}

func splitSyntaxError(err error) (line int, message string) {
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1])
	return max(line, 1), parts[2]
}
