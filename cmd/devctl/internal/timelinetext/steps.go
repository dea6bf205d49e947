package timelinetext

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	mostSteps       = 16 // listed one by one
	mostStepDevices = 8  // listed for a step or a group of steps
	busiestSteps    = 5
)

// stepGroup adds up one or more steps.
type stepGroup struct {
	label   string
	steps   int64
	busy    time.Duration // of each step's slowest device
	devices map[timeline.DeviceRef]*deviceSum
}

type deviceSum struct {
	busy, hidden, exposed, idle time.Duration
	transfers                   [len(directions)]timeline.Transfer
	lost                        map[timeline.Reason]time.Duration
}

func (g *stepGroup) add(step *timeline.StepReport) {
	if g.steps++; g.devices == nil {
		g.devices = map[timeline.DeviceRef]*deviceSum{}
	}
	g.busy += busiest(step)
	for i := range step.Devices {
		d := &step.Devices[i]
		sum := g.devices[d.DeviceRef]
		if sum == nil {
			sum = &deviceSum{lost: map[timeline.Reason]time.Duration{}}
			g.devices[d.DeviceRef] = sum
		}
		sum.busy += d.Busy
		sum.hidden += d.Hidden
		sum.exposed += d.Exposed
		sum.idle += d.Idle
		for direction, x := range transfers(&d.Activity) {
			sum.transfers[direction].Bytes += x.Bytes
			sum.transfers[direction].Time += x.Time
		}
		for _, s := range d.Serialised {
			sum.lost[s.Reason] += s.Exposed + s.Idle
		}
	}
}

func busiest(step *timeline.StepReport) time.Duration {
	var longest time.Duration
	for i := range step.Devices {
		longest = max(longest, step.Devices[i].Busy)
	}
	return longest
}

func (s *deviceSum) mainReason() string {
	if len(s.lost) == 0 {
		return absent
	}
	return reasonName(slices.MaxFunc(slices.Sorted(maps.Keys(s.lost)), func(a, b timeline.Reason) int {
		return cmp.Compare(s.lost[a], s.lost[b])
	}))
}

func stepTables(r *timeline.Report) []Table {
	steps := make([]*timeline.StepReport, len(r.Steps))
	for i := range r.Steps {
		steps[i] = &r.Steps[i]
	}
	if len(steps) <= mostSteps {
		return []Table{stepTable(r, "Steps", oneByOne(steps))}
	}
	groups := byName(steps)
	means := stepTable(r, "Steps (means by name)", groups[:min(len(groups), mostNames)])
	means.noteOmitted(len(groups)-mostNames, "name")

	slices.SortStableFunc(steps, func(a, b *timeline.StepReport) int { return cmp.Compare(busiest(b), busiest(a)) })
	longest := stepTable(r, "Busiest steps", oneByOne(steps[:busiestSteps]))
	longest.noteOmitted(len(steps)-busiestSteps, "step")
	return []Table{means, longest}
}

func oneByOne(steps []*timeline.StepReport) []*stepGroup {
	groups := make([]*stepGroup, len(steps))
	for i, step := range steps {
		groups[i] = &stepGroup{label: fmt.Sprintf("#%d %s", step.Index, name(step.Name))}
		groups[i].add(step)
	}
	return groups
}

var digits = regexp.MustCompile(`[0-9]+`)

// byName groups steps, busiest group first. If there are too many names, those that differ only in a number are one.
func byName(steps []*timeline.StepReport) []*stepGroup {
	names := map[string]bool{}
	for _, step := range steps {
		names[step.Name] = true
	}
	var groups []*stepGroup
	named := map[string]*stepGroup{}
	for _, step := range steps {
		key := step.Name
		if len(names) > mostNames {
			key = digits.ReplaceAllString(key, "N")
		}
		if named[key] == nil {
			named[key] = &stepGroup{label: name(key)}
			groups = append(groups, named[key])
		}
		named[key].add(step)
	}
	for _, g := range groups {
		g.label += " ×" + humanize.Comma(g.steps)
	}
	slices.SortStableFunc(groups, func(a, b *stepGroup) int { return cmp.Compare(b.busy, a.busy) })
	return groups
}

func stepTable(r *timeline.Report, title string, groups []*stepGroup) Table {
	t := newTable(title, "Step", "Device",
		">Busy", ">Hidden", ">Exposed", ">Overlap", ">Idle", ">Upload", ">Download", ">To device",
		"Main reason")
	marked, cut := false, false
	for _, g := range groups {
		if len(g.devices) == 0 {
			t.Row(append([]string{g.label, "no work"}, slices.Repeat([]string{absent}, len(t.Columns)-2)...)...)
			continue
		}
		shown, slowest := g.slowestDevices()
		cut = cut || len(shown) < len(g.devices)
		label := g.label
		for _, ref := range shown {
			device := DeviceLabel(r, ref)
			if ref == slowest && len(shown) > 1 {
				device, marked = device+" *", true
			}
			t.Row(append([]string{label, device}, g.devices[ref].cells(time.Duration(g.steps))...)...)
			label = ""
		}
	}
	if marked {
		t.Notes = append(t.Notes, "* The slowest device.")
	}
	if cut {
		t.Notes = append(t.Notes, fmt.Sprintf("Only the %d slowest devices of a step are shown.", mostStepDevices))
	}
	return t
}

// slowestDevices returns the devices worth a row, in the report's order, and the slowest of them.
func (g *stepGroup) slowestDevices() (shown []timeline.DeviceRef, slowest timeline.DeviceRef) {
	inOrder := func(a, b timeline.DeviceRef) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Device, b.Device))
	}
	shown = slices.SortedFunc(maps.Keys(g.devices), func(a, b timeline.DeviceRef) int {
		return cmp.Or(cmp.Compare(g.devices[b].busy, g.devices[a].busy), inOrder(a, b))
	})
	shown, slowest = shown[:min(len(shown), mostStepDevices)], shown[0]
	slices.SortFunc(shown, inOrder)
	return shown, slowest
}

func (s *deviceSum) cells(steps time.Duration) []string {
	cells := []string{
		ui.Duration(s.busy / steps), ui.Duration(s.hidden / steps), ui.Duration(s.exposed / steps),
		percent(s.hidden, s.hidden+s.exposed), ui.Duration(s.idle / steps),
	}
	for _, x := range s.transfers {
		cells = append(cells, bandwidth(x.Bytes, x.Time))
	}
	return append(cells, s.mainReason())
}
