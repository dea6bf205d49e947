package timelinepage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/timelinetext"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/timeline"
)

// mostRows bounds the height of a lane whose spans overlap.
const mostRows = 6

// chart is what the page's script draws. Times are nanoseconds.
type chart struct {
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
	Styles []spanStyle   `json:"styles"`
	Groups []group       `json:"groups"`

	// Arrows are four numbers each: the row and the index of a wait, and of its cause. Rows go by their IDs.
	Arrows []int `json:"arrows"`

	styleIndex map[spanStyle]int
	rows       int
	links      links // of the trace that is being added
}

// spanStyle is what many spans share. Its kind is a timeline.Kind's name, "hidden" or "exposed".
type spanStyle struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Cause   string `json:"cause"`
	Between string `json:"between"` // the devices of a copy, in words
}

// group holds the lanes of one device, or those of a process's host.
type group struct {
	Title  string `json:"title"`
	Detail string `json:"detail"`
	Source int    `json:"source"`
	Lanes  []lane `json:"lanes"`
}

type lane struct {
	Label string `json:"label"`
	Type  string `json:"type"` // steps, host, queue, overlap or memory
	Rows  []*row `json:"rows,omitempty"`
	Curve *curve `json:"curve,omitempty"`
}

// row holds spans in columns, by start, which keeps the page small.
type row struct {
	ID      int             `json:"id"`      // from 1
	Advance []time.Duration `json:"advance"` // from the previous start
	Length  []time.Duration `json:"length"`
	Style   []int           `json:"style"`
	Bytes   []int64         `json:"bytes"`
	Queued  []time.Duration `json:"queued"` // from submission to start; -1 if unknown

	lastStart, end time.Duration
}

type curve struct {
	At       []time.Duration `json:"at"`
	Live     []int64         `json:"live"`
	Reserved []int64         `json:"reserved"`
}

func newChart(traces []*timeline.Trace, report *timeline.Report) chart {
	c := chart{
		Start: report.Start, End: report.End,
		Styles: []spanStyle{}, Groups: []group{}, Arrows: []int{}, styleIndex: map[spanStyle]int{},
	}
	devices := report.Devices
	for source, t := range traces {
		spans, samples := spansByDevice(t), map[int][]timeline.Sample{}
		for _, s := range t.Memory {
			samples[s.Device] = append(samples[s.Device], s)
			c.Start, c.End = min(c.Start, s.At), max(c.End, s.At)
		}
		queues := map[int][]timeline.Queue{}
		for _, d := range t.Devices {
			queues[d.ID] = d.Queues
		}

		c.links = links{numbered: map[queueID][]linked{}}
		host := group{Title: "host", Detail: timelinetext.SourceLabel(report, source), Source: source}
		c.addHostLane(&host, "steps", spans[timeline.AllDevices], timeline.KindStep)
		c.addHostLane(&host, "regions", spans[timeline.AllDevices], timeline.KindRegion)
		if len(host.Lanes) > 0 {
			c.Groups = append(c.Groups, host)
		}
		for ; len(devices) > 0 && devices[0].Source == source; devices = devices[1:] {
			d := &devices[0]
			g := group{
				Title: timelinetext.DeviceLabel(report, d.DeviceRef), Detail: ui.Clean(d.Name),
				Source: source, Lanes: []lane{},
			}
			c.addQueueLanes(&g, queues[d.Device], spans[d.Device])
			c.addOverlapLane(&g, spans[d.Device])
			c.addHostLane(&g, "host waits", spans[d.Device], timeline.KindHostWait)
			c.addHostLane(&g, "pool growth", spans[d.Device], timeline.KindGrowth)
			g.addMemoryLanes(samples[d.Device])
			c.Groups = append(c.Groups, g)
		}
		c.Arrows = c.links.appendArrows(c.Arrows)
	}
	return c
}

// spansByDevice sorts each device's spans by start, with a span before those that it contains.
func spansByDevice(t *timeline.Trace) map[int][]*timeline.Span {
	devices := map[int][]*timeline.Span{}
	for i := range t.Spans {
		devices[t.Spans[i].Device] = append(devices[t.Spans[i].Device], &t.Spans[i])
	}
	for _, spans := range devices {
		slices.SortFunc(spans, func(a, b *timeline.Span) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End))
		})
	}
	return devices
}

func (c *chart) addQueueLanes(g *group, queues []timeline.Queue, spans []*timeline.Span) {
	rows := map[int]*row{}
	for _, s := range spans {
		if s.Kind == timeline.KindHostWait || s.Kind == timeline.KindGrowth {
			continue
		}
		if rows[s.Queue] == nil {
			rows[s.Queue] = new(row)
		}
		c.addSpan(rows[s.Queue], s, s.Kind.String())
	}
	names := map[int]string{}
	for _, q := range queues {
		names[q.ID] = ui.Clean(q.Name)
	}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		label := cmp.Or(names[id], fmt.Sprintf("queue %d", id))
		g.Lanes = append(g.Lanes, lane{Label: label, Type: "queue", Rows: []*row{rows[id]}})
	}
}

func (c *chart) addHostLane(g *group, label string, spans []*timeline.Span, kind timeline.Kind) {
	l := lane{Label: label, Type: "host"}
	if kind == timeline.KindStep {
		l.Type = "steps"
	}
	for _, s := range spans {
		if s.Kind != kind {
			continue
		}
		free := slices.IndexFunc(l.Rows, func(r *row) bool { return r.end <= s.Start })
		if free < 0 {
			if len(l.Rows) < mostRows {
				l.Rows = append(l.Rows, new(row))
			}
			free = len(l.Rows) - 1
		}
		c.addSpan(l.Rows[free], s, kind.String())
	}
	if len(l.Rows) > 0 {
		g.Lanes = append(g.Lanes, l)
	}
}

// addOverlapLane shows when copies ran, and whether a kernel hid them.
func (c *chart) addOverlapLane(g *group, spans []*timeline.Span) {
	r := new(row)
	// Each reaches from now to the latest end so far, since spans come in order of their start.
	var now, copyingUntil, computingUntil time.Duration
	advance := func(to time.Duration) {
		end := min(to, copyingUntil)
		split := max(now, min(end, computingUntil))
		c.extend(r, "hidden", now, split)
		c.extend(r, "exposed", split, end)
		now = to
	}
	for i, s := range spans {
		if i == 0 {
			now, copyingUntil, computingUntil = s.Start, s.Start, s.Start
		}
		advance(s.Start)
		switch s.Kind {
		case timeline.KindUpload, timeline.KindDownload, timeline.KindCopy:
			copyingUntil = max(copyingUntil, s.End)
		case timeline.KindKernel, timeline.KindReplay, timeline.KindForeign:
			computingUntil = max(computingUntil, s.End)
		default:
		}
	}
	advance(copyingUntil)
	if len(r.Style) > 0 {
		g.Lanes = append(g.Lanes, lane{Label: "overlap", Type: "overlap", Rows: []*row{r}})
	}
}

// extend adds time to the overlap lane, as part of its last span if it can.
func (c *chart) extend(r *row, kind string, start, end time.Duration) {
	last := len(r.Style) - 1
	switch {
	case end <= start:
	case last >= 0 && r.end == start && c.Styles[r.Style[last]].Kind == kind:
		r.Length[last], r.end = end-r.lastStart, end
	default:
		c.addSpan(r, &timeline.Span{Name: kind + " copy time", Start: start, End: end}, kind)
	}
}

func (c *chart) addSpan(r *row, s *timeline.Span, kind string) {
	key := spanStyle{Kind: kind, Name: s.Name, Cause: s.Cause.String()}
	if p := s.Between; p.From != p.To {
		key.Between = fmt.Sprintf("device %d to device %d", p.From, p.To)
	}
	index, known := c.styleIndex[key]
	if !known {
		index = len(c.Styles)
		c.styleIndex[key] = index
		c.Styles = append(c.Styles, spanStyle{key.Kind, ui.Clean(key.Name), key.Cause, key.Between})
	}
	queued := time.Duration(-1)
	if s.Submitted > 0 {
		queued = max(0, s.Start-s.Submitted)
	}
	if r.ID == 0 {
		c.rows++
		r.ID = c.rows
	}
	c.links.add(linked{s, r.ID, len(r.Style)})
	r.Advance = append(r.Advance, s.Start-r.lastStart)
	r.Length = append(r.Length, s.End-s.Start)
	r.Style = append(r.Style, index)
	r.Bytes = append(r.Bytes, s.Bytes)
	r.Queued = append(r.Queued, queued)
	r.lastStart, r.end = s.Start, max(r.end, s.End)
}

func (g *group) addMemoryLanes(samples []timeline.Sample) {
	var device, pinned curve
	for _, s := range samples {
		device.add(s.At, s.Live, s.Reserved)
		pinned.add(s.At, s.PinnedLive, s.PinnedReserved)
	}
	for _, l := range []lane{{Label: "device memory", Curve: &device}, {Label: "pinned memory", Curve: &pinned}} {
		if l.Type = "memory"; len(l.Curve.At) > 0 {
			g.Lanes = append(g.Lanes, l)
		}
	}
}

// add keeps only the points at which the curve, which starts from zero, changes.
func (c *curve) add(at time.Duration, live, reserved int64) {
	last := len(c.At) - 1
	if last < 0 && live == 0 && reserved == 0 || last >= 0 && c.Live[last] == live && c.Reserved[last] == reserved {
		return
	}
	c.At, c.Live, c.Reserved = append(c.At, at), append(c.Live, live), append(c.Reserved, reserved)
}
