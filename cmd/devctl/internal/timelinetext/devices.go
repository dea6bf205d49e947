package timelinetext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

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
	t := newTable("Devices", words("Device", "Name"),
		figures("Busy", "Compute", "Hidden", "Exposed", "Overlap", "Idle", "Gaps", "Longest gap"))
	for i := range r.Devices {
		d := &r.Devices[i]
		t.add(DeviceLabel(r, d.DeviceRef), name(d.Name), duration(d.Busy), duration(d.Compute), duration(d.Hidden),
			duration(d.Exposed), percent(d.Hidden, d.Copy), duration(d.Idle), count(d.Gaps), duration(d.LongestGap))
	}
	return t
}

var directions = [...]string{"upload", "download", "device to device"}

func transfers(a *timeline.Activity) [len(directions)]timeline.Transfer {
	return [...]timeline.Transfer{a.Upload, a.Download, a.DeviceToDevice}
}

func transferTable(r *timeline.Report) Table {
	t := newTable("Copies", words("Device", "Direction"), figures("Count", "Size", "Time", "Bandwidth"))
	for i := range r.Devices {
		d := &r.Devices[i]
		for direction, x := range transfers(&d.Activity) {
			if x.Count > 0 {
				t.add(DeviceLabel(r, d.DeviceRef), directions[direction], count(x.Count), size(x.Bytes),
					duration(x.Time), bandwidth(x.Bytes, x.Time))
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
	t := newTable("Why work serialised", words("Device", "Reason"), figures("Exposed", "Idle"), words("Meaning"))
	for i := range r.Devices {
		d := &r.Devices[i]
		for _, s := range d.Serialised {
			t.add(DeviceLabel(r, d.DeviceRef), reasonName(s.Reason), duration(s.Exposed), duration(s.Idle),
				meanings[s.Reason])
		}
	}
	return t
}

func nameTable(title string, totals []timeline.NameTotal) Table {
	t := newTable(title, words("Name"), figures("Count", "Total", "Mean"))
	for _, n := range totals[:min(len(totals), mostNames)] {
		t.add(name(n.Name), count(n.Count), duration(n.Total), duration(n.Total/time.Duration(cmp.Or(n.Count, 1))))
	}
	t.noteOmitted(len(totals)-mostNames, "name")
	return t
}

func (t *Table) noteOmitted(n int, noun string) {
	if n > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s with less time; --json has all.", plural(int64(n), "more "+noun)))
	}
}

func memoryTable(r *timeline.Report) Table {
	t := newTable("Memory (peaks)", words("Device"),
		figures("Live", "Reserved", "Pinned live", "Pinned reserved", "Growths", "Growth time"))
	for i := range r.Devices {
		if d := &r.Devices[i]; d.PeakReserved > 0 || d.PeakPinnedReserved > 0 || d.Growths > 0 {
			t.add(DeviceLabel(r, d.DeviceRef), size(d.PeakLive), size(d.PeakReserved), size(d.PeakPinnedLive),
				size(d.PeakPinnedReserved), count(d.Growths), duration(d.Growth))
		}
	}
	return t
}
