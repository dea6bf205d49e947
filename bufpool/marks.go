package bufpool

import (
	"slices"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// mark is one queue's last use of a block that is taken.
type mark struct {
	progress.Mark
	inherited uint64 // the queue's last use of these bytes by earlier buffers
}

// stamp notes a use of a buffer's block, and gives that queue's mark.
func (b *block) stamp(use progress.Mark) *mark {
	for i := range b.marks {
		if m := &b.marks[i]; m.Clock == use.Clock {
			m.Seq = max(m.Seq, use.Seq)
			return m
		}
	}
	// A long-lived buffer must not collect a mark from every queue that has come and gone.
	if len(b.marks) == cap(b.marks) {
		b.marks = slices.DeleteFunc(b.marks, func(m mark) bool { return m.Clock.Stopped() })
	}
	b.marks = append(b.marks, mark{Mark: use})
	return &b.marks[len(b.marks)-1]
}

// passOnMarks turns a buffer's marks into those that its bytes' next buffer inherits, and drops the complete ones.
func (b *block) passOnMarks() {
	kept := b.marks[:0]
	for _, m := range b.marks {
		if m.Pending() {
			kept = append(kept, mark{m.Mark, m.Seq})
		}
	}
	b.marks = kept
}

// readyFor reports whether user could work on a taken block at once.
func (b *block) readyFor(user *progress.Clock) bool {
	for i := range b.marks {
		if !user.RunsAfter(b.marks[i].Mark) {
			return false
		}
	}
	return true
}

// markSet collects the latest mark of each queue. Its zero value is empty.
type markSet struct {
	all   []progress.Mark
	index map[*progress.Clock]int // made only once a search of all would be slow
}

const fewMarks = 16

func (s *markSet) add(m progress.Mark) {
	if s.index == nil && len(s.all) < fewMarks {
		s.all = appendLatest(s.all, m)
		return
	}
	if s.index == nil {
		s.index = map[*progress.Clock]int{}
		for i, known := range s.all {
			s.index[known.Clock] = i
		}
	}
	if i, known := s.index[m.Clock]; known {
		s.all[i].Seq = max(s.all[i].Seq, m.Seq)
	} else {
		s.index[m.Clock], s.all = len(s.all), append(s.all, m)
	}
}

func (s markSet) poll() {
	for _, m := range s.all {
		m.Clock.Queue().Poll()
	}
}

func (s markSet) await() error {
	for _, m := range s.all {
		if err := m.Clock.Queue().Await(m.Seq); err != nil {
			return err
		}
	}
	return nil
}

// awaitUnlocked gives up both locks while it waits.
func (p *Pool) awaitUnlocked(work markSet) (err error) {
	p.bothUnlocked(func() { err = work.await() })
	return err
}

func appendLatest(marks []progress.Mark, m progress.Mark) []progress.Mark {
	for i := range marks {
		if marks[i].Clock == m.Clock {
			marks[i].Seq = max(marks[i].Seq, m.Seq)
			return marks
		}
	}
	return append(marks, m)
}
