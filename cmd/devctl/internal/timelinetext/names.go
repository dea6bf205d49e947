package timelinetext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	mostNames      = 10
	mostKernelRows = 40 // shared among the devices, each of which gets at least one
	// groupPrefix begins the name of the region that package group opens for each of its calls.
	groupPrefix = "group."
)

func kernelTable(r *timeline.Report) Table {
	return deviceNameTable(r, "Kernels", "kernel", name,
		func(d *timeline.DeviceReport) []timeline.NameTotal { return d.Kernels })
}

// orderWaitTable gives each name whole, since it is a sentence.
func orderWaitTable(r *timeline.Report) Table {
	return deviceNameTable(r, "Waits for buffers", "wait", ui.Clean,
		func(d *timeline.DeviceReport) []timeline.NameTotal { return d.OrderWaits })
}

// deviceNameTable lists the longest of some totals of each device.
func deviceNameTable(r *timeline.Report, title, noun string, show func(string) string,
	totals func(*timeline.DeviceReport) []timeline.NameTotal,
) Table {
	t := newTable(title, "Device", "Name", ">Count", ">Total", ">Mean")
	most, omitted := min(max(mostKernelRows/max(len(r.Devices), 1), 1), mostNames), 0
	for i := range r.Devices {
		label, all := DeviceLabel(r, r.Devices[i].DeviceRef), totals(&r.Devices[i])
		for _, k := range all[:min(len(all), most)] {
			t.Row(label, show(k.Name), humanize.Comma(k.Count), ui.Duration(k.Total), mean(k.Total, k.Count))
			label = ""
		}
		omitted += max(0, len(all)-most)
	}
	t.noteOmitted(omitted, noun)
	return t
}

// regionTable lists either the calls of package group or the program's own regions.
func regionTable(r *timeline.Report, title string, ofGroup bool) Table {
	onDevices, most := map[string]time.Duration{}, map[string]time.Duration{}
	for i := range r.Devices {
		for _, work := range r.Devices[i].Regions {
			onDevices[work.Name] += work.Total
			most[work.Name] = max(most[work.Name], work.Total)
		}
	}
	regions := slices.DeleteFunc(slices.Clone(r.Regions), func(n timeline.NameTotal) bool {
		return strings.HasPrefix(n.Name, groupPrefix) != ofGroup
	})
	slices.SortStableFunc(regions, func(a, b timeline.NameTotal) int {
		return cmp.Compare(max(b.Total, most[b.Name]), max(a.Total, most[a.Name]))
	})
	t := newTable(title, "Name", ">Count", ">Host time", ">Mean", ">Device time", ">Mean", ">On the busiest")
	for _, n := range regions[:min(len(regions), mostNames)] {
		busiest := absent
		if len(r.Devices) > 1 {
			busiest = ui.Duration(most[n.Name])
		}
		t.Row(name(n.Name), humanize.Comma(n.Count), ui.Duration(n.Total), mean(n.Total, n.Count),
			ui.Duration(onDevices[n.Name]), mean(onDevices[n.Name], n.Count), busiest)
	}
	t.noteOmitted(len(regions)-mostNames, "name")
	return t
}

func mean(total time.Duration, n int64) string { return ui.Duration(total / time.Duration(max(n, 1))) }

func (t *Table) noteOmitted(n int, noun string) {
	if n > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s with less time; --json has all.", ui.Count(n, "more "+noun)))
	}
}
