package timeline

import (
	"math"
	"sort"
	"time"
)

const forever = time.Duration(math.MaxInt64)

type interval struct{ start, end time.Duration }

// timeSet is a union of intervals that measures its overlap with any other interval in logarithmic time.
type timeSet struct {
	parts  []interval      // sorted, disjoint and not empty
	before []time.Duration // the length of the parts before each one
}

// add takes intervals in order of their start.
func (s *timeSet) add(start, end time.Duration) {
	if end <= start {
		return
	}
	if last := len(s.parts) - 1; last >= 0 && start <= s.parts[last].end {
		s.parts[last].end = max(s.parts[last].end, end)
		return
	}
	s.before = append(s.before, s.length())
	s.parts = append(s.parts, interval{start, end})
}

func (s *timeSet) length() time.Duration {
	last := len(s.parts) - 1
	if last < 0 {
		return 0
	}
	return s.before[last] + s.parts[last].end - s.parts[last].start
}

// next returns the index of the first part that ends after t.
func (s *timeSet) next(t time.Duration) int {
	return sort.Search(len(s.parts), func(i int) bool { return s.parts[i].end > t })
}

// at reports whether t is in the set, and until when that holds.
func (s *timeSet) at(t time.Duration) (inside bool, until time.Duration) {
	i := s.next(t)
	switch {
	case i == len(s.parts):
		return false, forever
	case s.parts[i].start > t:
		return false, s.parts[i].start
	}
	return true, s.parts[i].end
}

func (s *timeSet) lengthBefore(t time.Duration) time.Duration {
	i := s.next(t)
	if i == len(s.parts) {
		return s.length()
	}
	return s.before[i] + max(0, t-s.parts[i].start)
}

// lastEnd returns the latest end of a part that is not after t, or -forever.
func (s *timeSet) lastEnd(t time.Duration) time.Duration {
	if i := s.next(t); i > 0 {
		return s.parts[i-1].end
	}
	return -forever
}

// within returns the time of the set that lies from start to end.
func (s *timeSet) within(start, end time.Duration) time.Duration {
	return s.lengthBefore(end) - s.lengthBefore(start)
}

// intersect returns the time that is in both sets.
func (s *timeSet) intersect(other *timeSet) *timeSet {
	both := new(timeSet)
	for a, b := s.parts, other.parts; len(a) > 0 && len(b) > 0; {
		both.add(max(a[0].start, b[0].start), min(a[0].end, b[0].end))
		if a[0].end < b[0].end {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}

// overlap returns the time in both sets, at a cost that grows with the size of other.
func (s *timeSet) overlap(other *timeSet) time.Duration {
	var sum time.Duration
	if len(s.parts) > 0 {
		for _, p := range other.parts {
			sum += s.within(p.start, p.end)
		}
	}
	return sum
}

// reasonSet labels time with reasons. Where labels coincide, the first that was added wins.
type reasonSet struct {
	labels []label
}

type label struct {
	reason Reason
	when   *timeSet
}

// of returns the time that has the reason.
func (r *reasonSet) of(reason Reason) *timeSet {
	for _, l := range r.labels {
		if l.reason == reason {
			return l.when
		}
	}
	r.labels = append(r.labels, label{reason, new(timeSet)})
	return r.labels[len(r.labels)-1].when
}

func newReasonSet(byPriority ...Reason) *reasonSet {
	r := new(reasonSet)
	for _, reason := range byPriority {
		r.of(reason)
	}
	return r
}

// at returns the reason at t, or "", and until when that holds.
func (r *reasonSet) at(t time.Duration) (Reason, time.Duration) {
	limit := forever
	for _, l := range r.labels {
		inside, until := l.when.at(t)
		if limit = min(limit, until); inside {
			return l.reason, limit
		}
	}
	return "", limit
}
