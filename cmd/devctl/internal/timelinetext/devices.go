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

const mostNames = 10

// Tables returns the parts of the report that have something to show.
func Tables(r *timeline.Report) []Table {
	tables := slices.Concat(
		[]Table{deviceTable(r), transferTable(r), stallTable(r)},
		stepTables(r),
		[]Table{nameTable("Kernels", r.Kernels), nameTable("Regions (host time)", r.Regions), memoryTable(r)},
	)
	tables = slices.DeleteFunc(tables, func(t Table) bool { return len(t.Rows) == 0 })
	for i := range tables {
		tables[i].dropEmptyColumns()
	}
	return tables
}

func deviceTable(r *timeline.Report) Table {
	t := newTable("Devices", "Device", "Name",
		">Busy", ">Compute", ">Hidden", ">Exposed", ">Overlap", ">Idle", ">Gaps", ">Longest gap")
	for i := range r.Devices {
		d := &r.Devices[i]
		t.Row(DeviceLabel(r, d.DeviceRef), name(d.Name), ui.Duration(d.Busy), ui.Duration(d.Compute), ui.Duration(d.Hidden),
			ui.Duration(d.Exposed), percent(d.Hidden, d.Copy), ui.Duration(d.Idle), humanize.Comma(d.Gaps), ui.Duration(d.LongestGap))
	}
	return t
}

var directions = [...]string{"upload", "download", "device to device"}

func transfers(a *timeline.Activity) [len(directions)]timeline.Transfer {
	return [...]timeline.Transfer{a.Upload, a.Download, a.DeviceToDevice}
}

func transferTable(r *timeline.Report) Table {
	t := newTable("Copies", "Device", "Direction", ">Count", ">Size", ">Time", ">Bandwidth")
	for i := range r.Devices {
		d := &r.Devices[i]
		for direction, x := range transfers(&d.Activity) {
			if x.Count > 0 {
				t.Row(DeviceLabel(r, d.DeviceRef), directions[direction], humanize.Comma(x.Count), ui.Bytes(x.Bytes),
					ui.Duration(x.Time), bandwidth(x.Bytes, x.Time))
			}
		}
	}
	return t
}

var meanings = map[timeline.Reason]string{
	timeline.ReasonSameQueue:  "the copy and the kernel shared a queue",
	timeline.ReasonEventWait:  "the next work waited for an event",
	timeline.ReasonPoolWait:   "the pool reused a block that was still busy",
	timeline.ReasonStaging:    "a copy went through a staging buffer",
	timeline.ReasonHostWait:   "the host was blocked, so it submitted late",
	timeline.ReasonPoolGrowth: "the host was growing a pool",
	timeline.ReasonHostBusy:   "the host had not submitted the next work yet",
	timeline.ReasonNoKernel:   "no kernel was left to run",
	timeline.ReasonUnknown:    "launch latency, or something not recorded",
}

func reasonName(r timeline.Reason) string { return strings.ReplaceAll(string(r), "_", " ") }

func stallTable(r *timeline.Report) Table {
	t := newTable("Why work serialised", "Device", "Reason", ">Exposed", ">Idle", "Meaning")
	for i := range r.Devices {
		d := &r.Devices[i]
		for _, s := range d.Serialised {
			t.Row(DeviceLabel(r, d.DeviceRef), reasonName(s.Reason), ui.Duration(s.Exposed), ui.Duration(s.Idle),
				meanings[s.Reason])
		}
	}
	return t
}

func nameTable(title string, totals []timeline.NameTotal) Table {
	t := newTable(title, "Name", ">Count", ">Total", ">Mean")
	for _, n := range totals[:min(len(totals), mostNames)] {
		t.Row(name(n.Name), humanize.Comma(n.Count), ui.Duration(n.Total), ui.Duration(n.Total/time.Duration(cmp.Or(n.Count, 1))))
	}
	t.noteOmitted(len(totals)-mostNames, "name")
	return t
}

func (t *Table) noteOmitted(n int, noun string) {
	if n > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s with less time; --json has all.", ui.Count(n, "more "+noun)))
	}
}

func memoryTable(r *timeline.Report) Table {
	t := newTable("Memory (peaks)", "Device",
		">Live", ">Reserved", ">Pinned live", ">Pinned reserved", ">Growths", ">Growth time")
	for i := range r.Devices {
		if d := &r.Devices[i]; d.PeakReserved > 0 || d.PeakPinnedReserved > 0 || d.Growths > 0 {
			t.Row(DeviceLabel(r, d.DeviceRef), ui.Bytes(d.PeakLive), ui.Bytes(d.PeakReserved), ui.Bytes(d.PeakPinnedLive),
				ui.Bytes(d.PeakPinnedReserved), humanize.Comma(d.Growths), ui.Duration(d.Growth))
		}
	}
	return t
}
