// Package timelinetext words a timeline.Report for people. It prints it for a terminal, and offers the same
// sentences and tables to the HTML page.
package timelinetext

import (
	"fmt"
	"io"
	"strings"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

// Write prints r as aligned text, whose length does not grow with the number of steps.
func Write(w io.Writer, r *timeline.Report) error {
	var b strings.Builder
	b.WriteString(Subject(r) + "\n")
	for _, line := range Warnings(r) {
		b.WriteString("Warning: " + line + "\n")
	}
	if lead := NewLead(r); lead != nil {
		lead.print(&b)
	}
	for _, line := range Totals(r) {
		b.WriteString(line + "\n")
	}
	for _, t := range Tables(r) {
		t.print(&b)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Subject says what was recorded.
func Subject(r *timeline.Report) string {
	what := ui.Count(len(r.Sources), "file")
	if len(r.Sources) == 1 {
		what = SourceLabel(r, 0)
	}
	return fmt.Sprintf("%s: %s over %s, %s, %s.", what, ui.Count(r.Spans, "span"), ui.Duration(r.End-r.Start),
		ui.Count(len(r.Devices), "device"), ui.Count(len(r.Steps), "step"))
}

// Totals gives the overlap and the slowest device of the whole recording.
func Totals(r *timeline.Report) (lines []string) {
	if r.Overlap == nil {
		lines = append(lines, "Overlap: no copies were recorded.")
	} else {
		lines = append(lines, fmt.Sprintf("Overlap: %s of copy time was hidden behind kernels (%s hidden, %s exposed).",
			percent(r.Hidden, r.Copy), ui.Duration(r.Hidden), ui.Duration(r.Exposed)))
	}
	if s := r.Slowest; s != nil {
		lines = append(lines, fmt.Sprintf("Slowest: %s, busy for %s, which is %.2f times the mean.",
			DeviceLabel(r, s.DeviceRef), ui.Duration(s.Busy), s.Imbalance))
	}
	return lines
}

// Warnings lists what makes the figures incomplete.
func Warnings(r *timeline.Report) []string {
	var lines []string
	if line := rankWarning(r); line != "" {
		lines = append(lines, line)
	}
	for i, s := range r.Sources {
		if s.Truncated {
			lines = append(lines, SourceLabel(r, i)+" was never closed or is cut short; its last spans are missing.")
		}
		if s.UnseenWork {
			lines = append(lines, SourceLabel(r, i)+" submits work of its own, which is not recorded, so idle time "+
				"may be work and no advice is given; devctl run --timeline records a CUDA program's own work.")
		}
		if s.Failed > 0 {
			lines = append(lines, fmt.Sprintf("%s lacks %s of work that failed or never ended.",
				SourceLabel(r, i), ui.Count(s.Failed, "span")))
		}
		if s.Dropped > s.Failed {
			lines = append(lines, fmt.Sprintf("%s lacks %s, so busy time is too low; raise timeline.spans.",
				SourceLabel(r, i), ui.Count(s.Dropped-s.Failed, "dropped span")))
		}
	}
	return lines
}

// SourceLabel names one of the report's traces.
func SourceLabel(r *timeline.Report, index int) string {
	s := r.Sources[index]
	process := fmt.Sprintf("process %d", s.PID)
	if s.Rank >= 0 {
		process = fmt.Sprintf("rank %d", s.Rank)
	}
	if s.Host != "" {
		process += " on " + ui.Clean(s.Host)
	}
	if s.Path == "" {
		return process
	}
	return ui.Clean(s.Path) + " (" + process + ")"
}

// DeviceLabel names a device in as few words as tell it from the report's others.
func DeviceLabel(r *timeline.Report, d timeline.DeviceRef) string {
	if len(r.Sources) == 1 {
		return fmt.Sprintf("device %d", d.Device)
	}
	// Sources are sorted by rank, so a repeated rank is next to its twin.
	shared := func(i int) bool { return i >= 0 && i < len(r.Sources) && r.Sources[i].Rank == d.Rank }
	if d.Rank < 0 || shared(d.Source-1) || shared(d.Source+1) {
		return fmt.Sprintf("file %d device %d", d.Source+1, d.Device)
	}
	return fmt.Sprintf("rank %d device %d", d.Rank, d.Device)
}
