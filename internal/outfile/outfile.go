// Package outfile makes the files that a manager writes as it runs: timelines and pool logs.
package outfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// maxWriters bounds the search for a name that nobody is writing to.
const maxWriters = 10_000

var errInUse = errors.New("another manager or process is writing to it")

// Name says what a file is to be called.
type Name struct {
	Pattern   string // may hold {rank}, {pid} and {device}
	Device    string
	PerDevice bool // each device has a file of its own
}

// Create makes or empties a file, under a name that no other rank, device, manager or process is writing to. It warns
// if that took a number in the name. A stream (see IsStream) is added to instead. The rank is -1 outside a
// parallel job.
func Create(n Name, warn func(string)) (_ *File, rank int, err error) {
	if n.Pattern == "" {
		return nil, 0, errclass.Invalidf("the file's name is empty")
	}
	found, err := config.DetectRank()
	if rank = found.Global; errors.Is(err, config.ErrNoRank) {
		rank = -1
	} else if err != nil {
		return nil, 0, err
	}
	stem, extension := n.expand(rank)
	for _, path := range []string{n.Pattern, stem + extension} {
		if IsStream(path) {
			file, err := Replace(path)
			return &File{File: file, stream: true}, rank, err
		}
	}
	file, err := createAlone(stem + extension)
	for number := 2; errors.Is(err, errInUse) && number <= maxWriters; number++ {
		if file, err = createAlone(stem + "." + strconv.Itoa(number) + extension); err == nil {
			warn(fmt.Sprintf("%s is taken, since %v; writing %s instead", stem+extension, errInUse, file.Name()))
		}
	}
	return &File{File: file}, rank, err
}

// ForRank fills in a pattern's rank, which is -1 outside a parallel job, and leaves its other placeholders.
func ForRank(pattern string, rank int) string {
	stem, extension := splitForRank(pattern, rank)
	return stem + extension
}

func splitForRank(pattern string, rank int) (stem, extension string) {
	extension = filepath.Ext(pattern)
	stem = strings.TrimSuffix(pattern, extension)
	if rank >= 0 && !strings.Contains(pattern, "{rank}") && !strings.Contains(pattern, "{pid}") {
		stem += ".rank{rank}"
	}
	fill := strings.NewReplacer("{rank}", strconv.Itoa(max(rank, 0)))
	return fill.Replace(stem), fill.Replace(extension)
}

func (n Name) expand(rank int) (stem, extension string) {
	stem, extension = splitForRank(n.Pattern, rank)
	if n.PerDevice && !strings.Contains(n.Pattern, "{device}") {
		stem += ".device{device}"
	}
	fill := strings.NewReplacer("{pid}", strconv.Itoa(os.Getpid()), "{device}", n.Device)
	return fill.Replace(stem), fill.Replace(extension)
}
