package timeline

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// totals adds up spans by name.
type totals map[string]NameTotal

func (t totals) add(s *Span) {
	sum := t[s.Name]
	t[s.Name] = NameTotal{Name: s.Name, Count: sum.Count + 1, Total: sum.Total + s.End - s.Start}
}

func (t totals) sorted() []NameTotal {
	list := slices.AppendSeq(make([]NameTotal, 0, len(t)), maps.Values(t))
	slices.SortFunc(list, func(x, y NameTotal) int {
		return cmp.Or(cmp.Compare(y.Total, x.Total), cmp.Compare(x.Name, y.Name))
	})
	return list
}

func (d *deviceIndex) kernelTotals() []NameTotal {
	kernels := totals{}
	for _, s := range d.work {
		if isCompute(s) {
			kernels.add(s)
		}
	}
	return kernels.sorted()
}

func (d *deviceIndex) orderWaitTotals() []NameTotal {
	waits := totals{}
	for _, s := range d.waits {
		if s.Cause == CauseOrder {
			waits.add(s)
		}
	}
	return waits.sorted()
}

// regionTotals counts work once for each name, however many regions of that name were open when it was submitted.
func (d *deviceIndex) regionTotals() []NameTotal {
	open := map[string]*timeSet{}
	for _, r := range d.host.regions {
		if open[r.Name] == nil {
			open[r.Name] = new(timeSet)
		}
		open[r.Name].add(r.Start, r.End)
	}
	regions := totals{}
	if len(open) == 0 {
		return regions.sorted()
	}
	work := slices.SortedFunc(slices.Values(d.work), func(a, b *Span) int {
		return cmp.Compare(submittedOrStart(a), submittedOrStart(b))
	})
	for name, when := range open {
		var inside []*Span
		for _, p := range when.parts {
			i := sort.Search(len(work), func(i int) bool { return submittedOrStart(work[i]) >= p.start })
			for ; i < len(work) && submittedOrStart(work[i]) < p.end; i++ {
				inside = append(inside, work[i])
			}
		}
		slices.SortFunc(inside, func(a, b *Span) int { return cmp.Compare(a.Start, b.Start) })
		var busy timeSet
		for _, s := range inside {
			busy.add(s.Start, s.End)
		}
		if len(inside) > 0 {
			regions[name] = NameTotal{Name: name, Count: int64(len(inside)), Total: busy.length()}
		}
	}
	return regions.sorted()
}

// traffic measures the copies between the devices of one trace, whose spans come in order of their start.
func traffic(spans []*Span, source, rank int) (list []Traffic) {
	type pairTally struct {
		Traffic
		running timeSet
	}
	pairs := map[Pair]*pairTally{}
	for _, s := range spans {
		if s.Between.From == s.Between.To || s.Kind.timedOnHost() {
			continue
		}
		p := pairs[s.Between]
		if p == nil {
			p = &pairTally{Traffic: Traffic{Source: source, Rank: rank, From: s.Between.From, To: s.Between.To}}
			pairs[s.Between] = p
		}
		p.running.add(s.Start, s.End)
		// Of the legs of a staged copy, only the upload delivers its bytes.
		if s.Kind == KindCopy || s.Kind == KindUpload {
			p.Count++
			if p.Bytes += s.Bytes; s.Cause == CauseStaging {
				p.StagedBytes += s.Bytes
			}
		}
	}
	for _, p := range pairs {
		p.setTime(p.running.length())
		list = append(list, p.Traffic)
	}
	slices.SortFunc(list, func(a, b Traffic) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return list
}
