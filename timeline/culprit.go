package timeline

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"
)

// deepestRegion bounds the search for the region around a moment, among those that began before it.
const deepestRegion = 256

// suspect is the spans that a reader would take to be one line of the program.
type suspect struct{ name, queue, region string }

// findCulprit names the spans that coincide with most of the loss.
func (l *Loss) findCulprit(parts []part) {
	blamed, counted := map[suspect]time.Duration{}, map[*Span]suspect{}
	for _, p := range parts {
		exposed := p.underlying.exposed.of(l.Reason).intersect(&p.window.timeSet)
		idle := p.underlying.idle.of(l.Reason).intersect(&p.window.timeSet)
		for _, s := range p.suspects(l.Reason) {
			if p.window.within(s.Start, s.End) == 0 {
				continue
			}
			who, known := counted[s]
			if !known {
				who = p.describe(s)
				counted[s] = who
			}
			// What a wait costs goes on after it, until the next launch arrives.
			end := s.End
			if s.Kind == KindHostWait {
				end += shortKernel
			}
			blamed[who] += exposed.within(s.Start, end) + idle.within(s.Start, end)
		}
	}
	if len(blamed) == 0 {
		return
	}
	culprit := slices.MinFunc(slices.Collect(maps.Keys(blamed)), func(x, y suspect) int {
		return cmp.Or(cmp.Compare(blamed[y], blamed[x]), cmp.Compare(x.name, y.name), cmp.Compare(x.queue, y.queue),
			cmp.Compare(x.region, y.region))
	})
	if blamed[culprit] == 0 || l.Reason == ReasonHostBusy && blamed[culprit] < l.Time/2 {
		return
	}
	// Spans in one place that take nearly as much blame belong together, as the two calls of a round trip do. The name
	// of a wait for other work is a queue's or a whole sentence, and stands alone.
	alone := slices.Contains([]Reason{ReasonEventWait, ReasonOrderWait, ReasonRankWait, ReasonMPI}, l.Reason)
	shares := func(who suspect) bool {
		return who.queue == culprit.queue && who.region == culprit.region && 2*blamed[who] >= blamed[culprit] &&
			(!alone || who.name == culprit.name)
	}
	names := map[string]bool{}
	for _, who := range counted {
		if shares(who) {
			l.Count, names[who.name] = l.Count+1, true
		}
	}
	l.Name, l.Queue, l.Region = strings.Join(slices.Sorted(maps.Keys(names)), " and "), culprit.queue, culprit.region
}

// suspects returns the spans that could be behind a reason.
func (p part) suspects(reason Reason) []*Span {
	having := func(spans []*Span, reasonOf func(*Span) Reason) []*Span {
		return slices.DeleteFunc(slices.Clone(spans), func(s *Span) bool { return reasonOf(s) != reason })
	}
	switch reason {
	case ReasonHostBusy:
		return p.host.innermostRegions()
	case ReasonMPI:
		return having(p.host.spans, hostReason) // the queues' waits are for the same messages
	case ReasonSameQueue:
		return slices.DeleteFunc(slices.Clone(p.work), func(s *Span) bool { return !isCopy(s) })
	}
	return append(having(p.host.spans, hostReason), having(p.waits, queueReason)...)
}

func (p part) describe(s *Span) suspect {
	if s.Kind == KindRegion {
		return suspect{region: s.Name}
	}
	who := suspect{name: s.Name, region: p.host.regionAt(submittedOrStart(s))}
	for _, d := range p.window.devices {
		if d.report.Device == s.Device {
			who.queue = d.queueNames[s.Queue]
		}
	}
	return who
}

// regionAt names the region that began last of those that were open at t.
func (h *hostIndex) regionAt(t time.Duration) string {
	n := sort.Search(len(h.regions), func(i int) bool { return h.regions[i].Start > t })
	for _, r := range slices.Backward(h.regions[max(0, n-deepestRegion):n]) {
		if t < r.End {
			return r.Name
		}
	}
	return ""
}

// innermostRegions leaves out each region in which another begins, since it would always take the blame for that one.
func (h *hostIndex) innermostRegions() (inner []*Span) {
	for i, r := range h.regions {
		if i+1 == len(h.regions) || h.regions[i+1].Start >= r.End {
			inner = append(inner, r)
		}
	}
	return inner
}
