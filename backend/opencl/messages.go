//go:build cgo && unix

package opencl

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// rawPlace is a line of the whole text, as the compilers that ignore #line in their messages name it.
	rawPlace      = regexp.MustCompile(`(?m)(^|\s)(<kernel>|<source>|<stdin>|input\.cl):(\d+)`)
	lineDirective = regexp.MustCompile(`^\s*#\s*line\s+(\d+)(?:\s+"((?:[^"\\]|\\.)*)")?`)

	// Intel's compiler takes an escaped quote for the end of the name, but not an octal one.
	quoteName   = strings.NewReplacer(`\`, `\\`, `"`, `\042`, "?", `\?`, "\n", `\n`, "\r", `\r`, "\x00", "")
	unquoteName = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\042`, `"`, `\?`, "?")
)

// explain puts the user's own files, lines and folders into the compiler's messages.
func (in *invocation) explain(log string) string {
	lines := strings.Split(in.text, "\n")
	log = rawPlace.ReplaceAllStringFunc(log, func(place string) string {
		parts := rawPlace.FindStringSubmatch(place)
		raw, err := strconv.Atoi(parts[3])
		usersOwn := strings.Contains(in.text, `"`+parts[2]+`"`)
		if usersOwn || err != nil || raw < 1 || raw > len(lines) {
			return place
		}
		file, line := locate(parts[2], lines[:raw-1])
		return parts[1] + file + ":" + strconv.Itoa(line)
	})
	return strings.NewReplacer(in.standIns...).Replace(log)
}

// locate gives the file and number of the line after these, by their #line directives.
func locate(file string, before []string) (string, int) {
	line := 1
	for _, text := range before {
		line++
		if directive := lineDirective.FindStringSubmatch(text); directive != nil {
			line, _ = strconv.Atoi(directive[1]) // digits; the compiler has refused too many
			if directive[2] != "" {
				file = unquoteName.Replace(directive[2])
			}
		}
	}
	return file, line
}
