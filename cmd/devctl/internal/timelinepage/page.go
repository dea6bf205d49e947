// Package timelinepage draws timelines as one HTML page that needs no other file and no network.
package timelinepage

import (
	"bufio"
	_ "embed" // the page's parts
	"fmt"
	"html/template"
	"io"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/timelinetext"
	"github.com/gpuyard/gpuyard/timeline"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed draw.js
	drawScript string
	//go:embed interact.js
	interactScript string
)

type page struct {
	Subject          string
	Lead             *timelinetext.Lead
	Totals, Warnings []string
	Tables           []timelinetext.Table
	Chart            chart
	Style            template.CSS
	Script           template.JS
}

// Write writes the page for traces, which should have been merged. The report must be timeline.Analyze(traces...).
func Write(w io.Writer, traces []*timeline.Trace, report *timeline.Report) error {
	if len(traces) != len(report.Sources) {
		return fmt.Errorf("timelinepage: the report covers %d traces, not these %d", len(report.Sources), len(traces))
	}
	layout, err := template.New("page").Parse(markup)
	if err != nil {
		return fmt.Errorf("timelinepage: %w", err)
	}
	p := page{
		Subject: timelinetext.Subject(report), Lead: timelinetext.NewLead(report),
		Totals: timelinetext.Totals(report), Warnings: timelinetext.Warnings(report),
		Tables: timelinetext.Tables(report), Chart: newChart(traces, report),
		Style: template.CSS(style), Script: template.JS(drawScript + interactScript),
	}
	out := bufio.NewWriter(w)
	if err = layout.Execute(out, p); err == nil {
		err = out.Flush()
	}
	if err != nil {
		return fmt.Errorf("timelinepage: %w", err)
	}
	return nil
}
