package devmgr

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/engine"
)

const maxStackDepth = 32

// Site is one place in the program that allocates, and what it has allocated. Sizes are in bytes.
type Site struct {
	Stack        []Frame `json:"stack"`          // the caller of Alloc first
	Name         string  `json:"name,omitempty"` // that [Buffer.SetName] gave its buffers
	Pinned       bool    `json:"pinned"`
	Live         int64   `json:"live_bytes"`
	Buffers      int64   `json:"buffers"` // live
	TotalBytes   int64   `json:"total_bytes"`
	TotalBuffers int64   `json:"total_buffers"`
}

// Frame is one call in a Site's stack. In C code that was built without -g, File is a binary and an address in it, and
// Line is 0.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// String gives the file, the line and the function of the call.
func (s Site) String() string {
	if len(s.Stack) == 0 {
		return "an unknown place"
	} else if s.Stack[0].Line == 0 {
		return fmt.Sprintf("%s (%s)", s.Stack[0].File, s.Stack[0].Function)
	}
	return fmt.Sprintf("%s:%d (%s)", s.Stack[0].File, s.Stack[0].Line, s.Stack[0].Function)
}

// Sites lists where the device's buffers were allocated, those with the most live bytes first. Live buffers that have a
// name are listed apart, for each name. Unless pool.sites or debug is set it lists only those, with no stacks, and is
// nil if there are none. The caller must not change the stacks.
func (d *Device) Sites() []Site {
	named := d.manager.names.on(d)
	var sites []Site
	places := map[bufpool.Handle]int{} // where each named buffer is counted in sites
	if l := d.ledger; l != nil && l.sites != nil {
		sites, named = l.snapshot(named, places)
	}
	type key struct {
		place  int
		name   string
		pinned bool
	}
	apart := map[key]Site{}
	for _, b := range named {
		place, known := places[b.Handle()]
		k := key{place, b.name, b.IsPinned()}
		s := apart[k]
		if s.Name, s.Pinned = k.name, k.pinned; known {
			s.Stack = sites[place].Stack
			sites[place].count(-1, b.Size())
		}
		s.count(1, b.Size())
		apart[k] = s
	}
	sites = slices.DeleteFunc(sites, func(s Site) bool { return s.TotalBuffers == 0 })
	sites = slices.AppendSeq(sites, maps.Values(apart))
	slices.SortFunc(sites, func(a, b Site) int {
		return cmp.Or(cmp.Compare(b.Live, a.Live), cmp.Compare(b.TotalBytes, a.TotalBytes),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.String(), b.String()))
	})
	return sites
}

// snapshot copies the sites, and notes the place among them of each named buffer. It drops those freed meanwhile.
func (l *ledger) snapshot(named []namedBuffer, places map[bufpool.Handle]int) ([]Site, []namedBuffer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sites, index := make([]Site, 0, len(l.sites)), map[*Site]int{}
	for _, s := range l.sites {
		index[s] = len(sites)
		sites = append(sites, *s)
	}
	return sites, slices.DeleteFunc(named, func(b namedBuffer) bool {
		e, live := l.entries[b.Handle()]
		places[b.Handle()] = index[e.site]
		return !live
	})
}

// count adds n live buffers of one size.
func (s *Site) count(n, size int64) {
	s.Live, s.TotalBytes = s.Live+n*size, s.TotalBytes+n*size
	s.Buffers, s.TotalBuffers = s.Buffers+n, s.TotalBuffers+n
}

func liveSites(sites []Site) []Site {
	return slices.DeleteFunc(sites, func(s Site) bool { return s.Buffers == 0 })
}

// stack is a call stack, cheap to take and to compare. It ends at its first 0.
type stack [maxStackDepth]uintptr

// takeStack gives the stack of Go, unless the program is in another language.
func takeStack(foreign engine.Callers) (s stack) {
	if foreign != nil {
		taken := make([]uintptr, maxStackDepth) // so that s stays off the heap
		foreign.Take(taken)
		return stack(taken)
	}
	runtime.Callers(2, s[:])
	return s
}

// isOwn reports whether a function is of this package, or of those that are built on it for the program's use.
func isOwn(function string) bool {
	module := path.Dir(reflect.TypeFor[Site]().PkgPath())
	return slices.ContainsFunc([]string{"/devmgr.", "/group.", "/ops.", "/internal/"}, func(name string) bool {
		return strings.HasPrefix(function, module+name)
	})
}

// frames leaves out the library's own calls at the top.
func (s stack) frames(foreign engine.Callers) (frames []Frame) {
	calls := s[:]
	if end := slices.Index(calls, 0); end >= 0 {
		calls = calls[:end]
	}
	if foreign != nil {
		for _, f := range foreign.Frames(calls) {
			frames = append(frames, Frame{f.Function, f.File, f.Line})
		}
		return frames
	}
	for all, more := runtime.CallersFrames(calls), len(calls) != 0; more; {
		var f runtime.Frame
		if f, more = all.Next(); len(frames) != 0 || !isOwn(f.Function) {
			frames = append(frames, Frame{f.Function, f.File, f.Line})
		}
	}
	return frames
}

func callSite() string { return Site{Stack: takeStack(nil).frames(nil)}.String() }
