package devmgr

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
)

const maxStackDepth = 32

// Site is one place in the program that allocates, and what it has allocated. Sizes are in bytes.
type Site struct {
	Stack        []Frame `json:"stack"` // the caller of Alloc first
	Pinned       bool    `json:"pinned"`
	Live         int64   `json:"live_bytes"`
	Buffers      int64   `json:"buffers"` // live
	TotalBytes   int64   `json:"total_bytes"`
	TotalBuffers int64   `json:"total_buffers"`
}

// Frame is one call in a Site's stack.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// String gives the file, the line and the function of the call.
func (s Site) String() string {
	if len(s.Stack) == 0 {
		return "an unknown place"
	}
	return fmt.Sprintf("%s:%d (%s)", s.Stack[0].File, s.Stack[0].Line, s.Stack[0].Function)
}

// Sites lists where the device's buffers were allocated, those with the most live bytes first. It is nil unless
// pool.sites or debug is set. The caller must not change the stacks.
func (d *Device) Sites() []Site {
	l := d.ledger
	if l == nil || l.sites == nil {
		return nil
	}
	l.mu.Lock()
	sites := make([]Site, 0, len(l.sites))
	for _, s := range l.sites {
		sites = append(sites, *s)
	}
	l.mu.Unlock()
	slices.SortFunc(sites, func(a, b Site) int {
		return cmp.Or(cmp.Compare(b.Live, a.Live), cmp.Compare(b.TotalBytes, a.TotalBytes), cmp.Compare(a.String(), b.String()))
	})
	return sites
}

func liveSites(sites []Site) []Site {
	return slices.DeleteFunc(sites, func(s Site) bool { return s.Buffers == 0 })
}

// stack is a call stack, cheap to take and to compare. It ends at its first 0.
type stack [maxStackDepth]uintptr

func takeStack() (s stack) {
	runtime.Callers(2, s[:])
	return s
}

var ownFunctions = reflect.TypeFor[rawBuffer]().PkgPath() + "."

// frames leaves out this package's own calls at the top.
func (s stack) frames() (frames []Frame) {
	calls := s[:]
	if end := slices.Index(calls, 0); end >= 0 {
		calls = calls[:end]
	}
	for all, more := runtime.CallersFrames(calls), len(calls) != 0; more; {
		var f runtime.Frame
		if f, more = all.Next(); len(frames) != 0 || !strings.HasPrefix(f.Function, ownFunctions) {
			frames = append(frames, Frame{f.Function, f.File, f.Line})
		}
	}
	return frames
}

func (s stack) String() string { return Site{Stack: s.frames()}.String() }

func callSite() string { return takeStack().String() }
