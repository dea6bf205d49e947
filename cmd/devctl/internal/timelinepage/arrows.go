package timelinepage

import (
	"cmp"
	"slices"
	"sort"

	"github.com/gpuyard/gpuyard/timeline"
)

// linked is a span and its place in the chart.
type linked struct {
	*timeline.Span
	row, index int
}

type queueID struct{ device, queue int }

// links gathers the waits of one trace, and the spans that they may name.
type links struct {
	numbered map[queueID][]linked
	waits    []linked
}

func (l *links) add(s linked) {
	if s.Seq != 0 {
		id := queueID{s.Device, s.Queue}
		l.numbered[id] = append(l.numbered[id], s)
	}
	if s.Awaited.Seq != 0 {
		l.waits = append(l.waits, s)
	}
}

// appendArrows adds to chart.Arrows each wait whose cause was recorded.
func (l *links) appendArrows(arrows []int) []int {
	for _, spans := range l.numbered {
		slices.SortFunc(spans, func(a, b linked) int { return cmp.Compare(a.Seq, b.Seq) })
	}
	for _, wait := range l.waits {
		spans := l.numbered[queueID{wait.Awaited.Device, wait.Awaited.Queue}]
		if n := sort.Search(len(spans), func(i int) bool { return spans[i].Seq > wait.Awaited.Seq }); n > 0 {
			arrows = append(arrows, wait.row, wait.index, spans[n-1].row, spans[n-1].index)
		}
	}
	return arrows
}
