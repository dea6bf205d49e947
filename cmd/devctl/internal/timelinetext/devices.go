package timelinetext

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

// Tables returns the parts of the report that have something to show.
func Tables(r *timeline.Report) []Table {
	tables := slices.Concat(
		[]Table{
			shareTable(r), kernelTable(r), orderWaitTable(r), regionTable(r, "Group calls", true),
			regionTable(r, "Regions", false), deviceTable(r), transferTable(r), trafficTable(r), stallTable(r),
		},
		stepTables(r),
		[]Table{memoryTable(r)},
	)
	tables = slices.DeleteFunc(tables, func(t Table) bool { return len(t.Rows) == 0 })
	for i := range tables {
		tables[i].dropEmptyColumns()
	}
	return tables
}

// shareTable divides the lead among the devices, if there are several.
func shareTable(r *timeline.Report) Table {
	t := newTable("Each device (set-up apart)", "Device", ">Compute", ">Exposed", ">Idle", "Largest loss")
	if r.Breakdown == nil || len(r.Breakdown.Devices) < 2 {
		return t
	}
	for _, d := range r.Breakdown.Devices {
		loss := absent
		if len(d.Lost) > 0 {
			loss = reasonName(d.Lost[0].Reason) + ", " + percent(d.Lost[0].Exposed+d.Lost[0].Idle, d.Time)
		}
		t.Row(DeviceLabel(r, d.DeviceRef), percent(d.Compute, d.Time), percent(d.Exposed, d.Time),
			percent(d.Idle, d.Time), loss)
	}
	return t
}

func deviceTable(r *timeline.Report) Table {
	t := newTable("Devices (whole recording)", "Device", "Name",
		">Busy", ">Compute", ">Hidden", ">Exposed", ">Overlap", ">Idle", ">Gaps", ">Longest gap")
	for i := range r.Devices {
		d := &r.Devices[i]
		t.Row(DeviceLabel(r, d.DeviceRef), name(d.Name), ui.Duration(d.Busy), ui.Duration(d.Compute),
			ui.Duration(d.Hidden), ui.Duration(d.Exposed), percent(d.Hidden, d.Copy), ui.Duration(d.Idle),
			humanize.Comma(d.Gaps), ui.Duration(d.LongestGap))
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

func trafficTable(r *timeline.Report) Table {
	t := newTable("Between devices", "From", "To", ">Size", ">Staged", ">Time", ">Bandwidth")
	for _, x := range r.Traffic {
		label := func(device int) string {
			return DeviceLabel(r, timeline.DeviceRef{Source: x.Source, Rank: x.Rank, Device: device})
		}
		t.Row(label(x.From), label(x.To), ui.Bytes(x.Bytes), ui.Bytes(x.StagedBytes), ui.Duration(x.Time),
			bandwidth(x.Bytes, x.Time))
	}
	return t
}

func stallTable(r *timeline.Report) Table {
	t := newTable("Why work serialised (whole recording)", "Device", "Reason", ">Exposed", ">Idle", "Meaning")
	for i := range r.Devices {
		d := &r.Devices[i]
		for _, s := range d.Serialised {
			t.Row(DeviceLabel(r, d.DeviceRef), reasonName(s.Reason), ui.Duration(s.Exposed), ui.Duration(s.Idle),
				reasons[s.Reason].meaning)
		}
	}
	return t
}

func memoryTable(r *timeline.Report) Table {
	t := newTable("Memory (peaks)", "Device",
		">Live", ">Reserved", ">Pinned live", ">Pinned reserved", ">Growths", ">Growth time")
	for i := range r.Devices {
		if d := &r.Devices[i]; d.PeakReserved > 0 || d.PeakPinnedReserved > 0 || d.Growths > 0 {
			t.Row(DeviceLabel(r, d.DeviceRef), ui.Bytes(d.PeakLive), ui.Bytes(d.PeakReserved),
				ui.Bytes(d.PeakPinnedLive), ui.Bytes(d.PeakPinnedReserved), humanize.Comma(d.Growths),
				ui.Duration(d.Growth))
		}
	}
	return t
}
