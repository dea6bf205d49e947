package timelinetext

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

// Shares of the time.
const (
	negligible = 0.03   // a smaller loss is not worth mending
	invisible  = 0.0005 // a smaller one would print as 0.0%
)

// Lead answers the reader's first question: where does a step's time go, and what should be tried?
type Lead struct {
	Title   string // how long a step takes, and what was set apart
	Shares  []Share
	Verdict []string // a sentence on the largest loss, and on the next if it comes close
}

// Share is one part of a step's time on the average device.
type Share struct {
	Kind    string // "compute", "exposed", "fill" or, for idle time, a timeline.Reason
	Label   string
	Percent string
	Time    string // in one step
	Meaning string
}

// NewLead returns nil if no device had work.
func NewLead(r *timeline.Report) *Lead {
	b := r.Breakdown
	if b == nil {
		return nil
	}
	lead := &Lead{Title: leadTitle(r), Verdict: verdict(r)}
	if r.SlowestRank != nil {
		lead.Verdict = append(lead.Verdict, slowestRank(r))
	}
	add := func(kind, label string, d time.Duration, meaning string) {
		inAStep := time.Duration(float64(b.StepTime) * float64(d) / float64(b.Time))
		lead.Shares = append(lead.Shares, Share{kind, label, percent(d, b.Time), ui.Duration(inAStep), meaning})
	}
	add("compute", "compute", b.Compute, "")
	var exposed timeline.Stall
	for _, s := range b.Lost {
		if s.Exposed > exposed.Exposed {
			exposed = s
		}
	}
	add("exposed", "exposed copies", b.Exposed, reasons[exposed.Reason].meaning)
	if b.Fill > 0 {
		add("fill", "fills", b.Fill, "")
	}
	for _, s := range byIdle(b.Lost) {
		if float64(s.Idle) >= invisible*float64(b.Time) {
			add(string(s.Reason), "idle: "+reasonName(s.Reason), s.Idle, reasons[s.Reason].meaning)
		}
	}
	return lead
}

func (l *Lead) print(b *strings.Builder) {
	t := ui.NewTable("", ">", ">")
	t.Headless = true
	for _, s := range l.Shares {
		t.Row(s.Label, s.Percent, s.Time, s.Meaning)
	}
	b.WriteString("\n" + l.Title + "\n" + indented(t) + strings.Join(l.Verdict, "\n") + "\n\n")
}

func leadTitle(r *timeline.Report) string {
	b := r.Breakdown
	title := "The work takes " + ui.Duration(b.StepTime)
	if !isUnedited(r) {
		title = "No steps were marked with Manager.Step. " + title
	}
	if b.Steps > 0 {
		counted := ui.Count(b.Steps, "step")
		if b.LastStepIsLeftOut {
			counted += ", without a slow last one"
		}
		title = fmt.Sprintf("A step takes %s (mean of %s)", ui.Duration(b.StepTime), counted)
	}
	if b.SetUp > 0 {
		title += ", after " + ui.Duration(b.SetUp) + " of set-up"
	}
	if b.FirstStepIsSetUp {
		title += " (the slow first step included)"
	}
	if b.SetUpGrowth > b.SetUp/10 {
		title += ", in which pools grew for " + ui.Duration(b.SetUpGrowth)
	}
	if len(b.Devices) > 1 {
		return fmt.Sprintf("%s. On the average of %d devices:", title, len(b.Devices))
	}
	return title + ":"
}

func verdict(r *timeline.Report) []string {
	b := r.Breakdown
	advise := func(rank string, l *timeline.Loss) string {
		return fmt.Sprintf("%s loss: %s of the time, because %s; try %s.",
			rank, percent(l.Time, b.Time), cause(r, l), remedy(r, l))
	}
	matters := func(l *timeline.Loss) bool { return l != nil && float64(l.Time) >= negligible*float64(b.Time) }
	switch l := b.LargestLoss; {
	case l == nil:
		return []string{"No time is lost, so only faster kernels would help."}
	case !matters(l):
		return []string{fmt.Sprintf("Largest loss: %s, only %s of the time; look to the kernels themselves.",
			reasonName(l.Reason), percent(l.Time, b.Time))}
	case matters(b.NextLoss) && 2*b.NextLoss.Time >= l.Time:
		return []string{advise("Largest", l), advise("Next", b.NextLoss)}
	}
	return []string{advise("Largest", b.LargestLoss)}
}

// cause words a loss with whatever is known of the spans behind it.
func cause(r *timeline.Report, l *timeline.Loss) string {
	b := r.Breakdown
	quoted := func(prefix, text string) string {
		if text == "" {
			return ""
		}
		return prefix + ` "` + name(text) + `"`
	}
	text := cmp.Or(reasons[l.Reason].cause, reasons[l.Reason].meaning)
	switch l.Reason {
	case timeline.ReasonSlowDevice:
		return fmt.Sprintf("the others wait for %s, which is busy for %.2f times the mean",
			DeviceLabel(r, l.Slowest.DeviceRef), l.Slowest.Imbalance)
	case timeline.ReasonLaunchLatency:
		text += " (" + often(l.Count, "kernel", b)
		if l.ShortKernels > 0 {
			text += "; " + percent(l.ShortKernels, b.Time) + " is compute in kernels hardly longer than their launch"
		}
		return text + ")"
	case timeline.ReasonHostBusy:
		return text + quoted(", in region", l.Region)
	case timeline.ReasonHostWait:
		// Early recordings did not name the call.
		if l.Name != "" && reasonName(timeline.Reason(l.Name)) != reasonName(l.Reason) {
			text += " in " + ui.Clean(l.Name)
		}
		text += quoted(" for queue", l.Queue)
	case timeline.ReasonOrderWait:
		text = cmp.Or(ui.Clean(l.Name), text) + quoted(", on queue", l.Queue)
	case timeline.ReasonMPI, timeline.ReasonRankWait:
		return text + quoted(", most of all where", l.Name)
	case timeline.ReasonEventWait:
		awaited := quoted("queue", l.Name)
		switch {
		case l.Name == "" || isUnedited(r): // devctl run does not learn which stream recorded the event
			awaited = "an event"
		case l.Name == l.Queue:
			awaited = "that of another device"
		}
		text = cmp.Or(quoted("queue", l.Queue), "a queue") + " waits for " + awaited
	default:
		text += quoted(", on queue", l.Queue)
	}
	if text += quoted(" in region", l.Region); l.Count > 0 {
		text += " (" + often(l.Count, spanNoun(l.Reason), b) + ")"
	}
	return text
}

// spanNoun says what a loss counts.
func spanNoun(r timeline.Reason) string {
	switch r {
	case timeline.ReasonSameQueue:
		return "copy"
	case timeline.ReasonPoolGrowth:
		return "driver call"
	}
	return "wait"
}

// often gives a count for one step of all devices, as in "2 waits a step".
func often(n int64, noun string, b *timeline.Breakdown) string {
	if steps := int64(b.Steps); steps > 1 && 2*n >= steps {
		return ui.Count((n+steps/2)/steps, noun) + " a step"
	}
	return ui.Count(n, noun) + " in all"
}
