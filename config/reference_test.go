package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// referenceSection returns the text under a heading of docs/configuration.md.
func referenceSection(t *testing.T, heading string) string {
	t.Helper()
	if _, err := os.Stat("reference_test.go"); errors.Is(err, fs.ErrNotExist) {
		t.Skip("the test binary is running away from the source tree, so the reference is not at hand")
	}
	page, err := os.ReadFile("../docs/configuration.md")
	require.NoError(t, err)
	_, section, found := strings.Cut(tidy.Replace(string(page)), "# "+heading+"\n")
	require.True(t, found, heading)
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// referenceTable returns the cells of a section's table rows, headers left out.
func referenceTable(t *testing.T, heading string) (rows [][]string) {
	t.Helper()
	for line := range strings.Lines(referenceSection(t, heading)) {
		if strings.HasPrefix(line, "|--") {
			rows = rows[:len(rows)-1]
		} else if strings.HasPrefix(line, "| ") {
			rows = append(rows, strings.Split(strings.ReplaceAll(strings.Trim(line, "| \n"), "`", ""), " | "))
		}
	}
	require.NotEmpty(t, rows)
	return rows
}

func referenceCode(t *testing.T, heading string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)```\\w+\n(.*?)\n```").FindStringSubmatch(referenceSection(t, heading))
	require.NotNil(t, block)
	return block[1]
}

func TestTheReferenceListsEveryKeyWithItsDefault(t *testing.T) {
	var listed []string
	var defaults strings.Builder
	for _, row := range referenceTable(t, "Keys") {
		listed = append(listed, row[0])
		fmt.Fprintf(&defaults, "%s: %s\n", row[0], row[1])
	}
	assert.Equal(t, keyNames, listed)
	assert.Equal(t, Default(), mustParse(t, defaults.String()))
}

func TestTheReferencesSizesAreRight(t *testing.T) {
	for _, row := range referenceTable(t, "Sizes") {
		got := "refused"
		if size, err := ParseSize(row[0]); err == nil {
			got = strconv.FormatInt(size.Of(1<<30), 10)
		}
		assert.Equal(t, row[1], got, row[0])
	}
}

func TestTheReferencesDevicesAreRight(t *testing.T) {
	for _, row := range referenceTable(t, "Devices") {
		_, err := ParseSelector(row[0])
		assert.NoError(t, err)
	}
}

func TestTheReferencesLimitsAreRight(t *testing.T) {
	var listed []string
	for _, row := range referenceTable(t, "Limits") {
		listed = append(listed, row[1])
	}
	assert.Equal(t, strings.Fields(fmt.Sprintln(Bytes(MaxFileBytes), MaxNesting, maxNodes, MaxSplit,
		maxRanksPerDevice, MaxHostDevices, MaxQueues,
		maxListLength, MaxHostDevices, maxSpans, maxTimeout, maxNameBytes, maxTextBytes)), listed)
}

func TestTheReferencesExamplesWork(t *testing.T) {
	_, err := load("node.yaml", []byte("split: 1\npool:\n  max_szie: 1GiB"))
	assert.EqualError(t, err, referenceCode(t, "What a file may look like"))

	file := referenceCode(t, "Configuration")
	assert.Equal(t, Percent(80), mustParse(t, file).Pool.Max)
	for line := range strings.SplitSeq(referenceCode(t, "Variables"), "\n") {
		name, value, _ := strings.Cut(line, "=")
		t.Setenv(name, strings.Trim(value, "'"))
	}
	assert.Equal(t, []string{"a,b", "kernels"}, mustParse(t, file).Kernels.Include)
}
