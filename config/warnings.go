package config

import (
	"fmt"
	"strings"
	"unicode"
)

// Warnings lists settings that are valid but probably not what was meant, each as a sentence with what to write
// instead. devmgr.Open logs them.
func (c Config) Warnings() []string {
	if len(c.Queues) != 1 {
		return nil
	}
	words := strings.FieldsFunc(c.Queues[0], func(r rune) bool { return unicode.IsSpace(r) || r == ';' })
	if len(words) < 2 {
		return nil
	}
	return []string{fmt.Sprintf("queues makes one queue called %s; for %d queues, put commas between the names: %s",
		quote(c.Queues[0]), len(words), strings.Join(words, ", "))}
}
