package main

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/devmgr"
)

// heapBuilder numbers a profile's functions and locations.
type heapBuilder struct {
	*profile.Profile
	functions map[devmgr.Frame]*profile.Function // by frames with no line
	locations map[devmgr.Frame]*profile.Location
}

// heapProfile gives pinned memory sample types of its own as well as a label, because a profile can choose its
// default type but not a default filter.
func heapProfile(managers []managerSites) *profile.Profile {
	b := heapBuilder{
		Profile: &profile.Profile{
			DefaultSampleType: "inuse_space",
			TimeNanos:         time.Now().UnixNano(),
			// These flags tell pprof that it need not look for the program.
			Mapping: []*profile.Mapping{{
				ID: 1, File: ui.Clean(managers[0].Command),
				HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
			}},
		},
		functions: map[devmgr.Frame]*profile.Function{},
		locations: map[devmgr.Frame]*profile.Location{},
	}
	for _, prefix := range []string{"", "pinned_"} {
		b.SampleType = append(b.SampleType,
			&profile.ValueType{Type: prefix + "alloc_objects", Unit: "count"},
			&profile.ValueType{Type: prefix + "alloc_space", Unit: "bytes"},
			&profile.ValueType{Type: prefix + "inuse_objects", Unit: "count"},
			&profile.ValueType{Type: prefix + "inuse_space", Unit: "bytes"})
	}
	for _, m := range managers {
		for _, d := range m.Devices {
			for _, site := range d.Sites {
				b.addSite(site, m.manager, d.Info.Index)
			}
		}
	}
	return b.Profile
}

func (b heapBuilder) addSite(site devmgr.Site, manager, device int) {
	values := []int64{site.TotalBuffers, site.TotalBytes, site.Buffers, site.Live}
	none := make([]int64, len(values))
	sample := &profile.Sample{
		Value: slices.Concat(values, none),
		Label: map[string][]string{
			"memory": {"device"}, "device": {"dev" + strconv.Itoa(device)}, "manager": {"mgr" + strconv.Itoa(manager)},
		},
	}
	if site.Pinned {
		sample.Value, sample.Label["memory"] = slices.Concat(none, values), []string{"pinned"}
	}
	// pprof merges a function's lines unless told not to, and here the name and the line are the answer.
	stack := slices.Clone(site.Stack)
	if len(stack) == 0 {
		stack = []devmgr.Frame{{}}
	} else {
		stack[0].Function += fmt.Sprintf(" %s:%d", ui.Clean(path.Base(stack[0].File)), stack[0].Line)
	}
	if name := ui.Clean(site.Name); name != "" {
		sample.Label["name"] = []string{name}
		stack[0].Function = strings.TrimSpace(`"` + name + `" ` + stack[0].Function)
	}
	for _, frame := range stack {
		sample.Location = append(sample.Location, b.location(frame))
	}
	b.Sample = append(b.Sample, sample)
}

func (b heapBuilder) location(frame devmgr.Frame) *profile.Location {
	if b.locations[frame] == nil {
		b.locations[frame] = &profile.Location{
			ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0],
			Line: []profile.Line{{Function: b.function(frame), Line: int64(frame.Line)}},
		}
		b.Location = append(b.Location, b.locations[frame])
	}
	return b.locations[frame]
}

func (b heapBuilder) function(frame devmgr.Frame) *profile.Function {
	if frame.Line = 0; b.functions[frame] == nil {
		b.functions[frame] = &profile.Function{
			ID: uint64(len(b.Function) + 1), Name: frame.Function, Filename: frame.File,
		}
		b.Function = append(b.Function, b.functions[frame])
	}
	return b.functions[frame]
}
