package devmgr

import (
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/race"
)

// checksRaces reports whether a user's commands must go through checked.
func (q *Queue) checksRaces() bool { return q.device.manager.races != nil }

// checked calls submit unless its accesses race with earlier ones. In a capture they are kept for each replay.
func (q *Queue) checked(accesses []race.Access, submit func() error) error {
	if c := q.capturing(); c != nil {
		err := submit()
		if err == nil {
			c.addAccesses(accesses)
		}
		return err
	}
	command := &race.Command{Accesses: accesses, Queue: q.runner.stream, Site: takeStack()}
	return q.device.manager.races.Check(command, q.sink.latest, submit)
}

// noteOrder tells the race check that q's later work comes after m.
func (q *Queue) noteOrder(m bufpool.Mark) error {
	if !q.checksRaces() {
		return nil
	}
	// A wait for work that is complete submits nothing. It gets a number all the same, so that the events recorded
	// after it can be told from those before.
	at, err := q.runner.stream.Begin()
	if err != nil {
		return err
	}
	q.device.manager.races.Ordered(at, m)
	return q.runner.stream.End(nil)
}

func (b rawBuffer) access(write bool) race.Access {
	return race.Access{Handle: b.handle, Extent: geometry.Run(b.offset(), b.size), Write: write}
}

func accessesOf(operands []operand) []race.Access {
	accesses := make([]race.Access, len(operands))
	for i, o := range operands {
		accesses[i] = o.access(o.write)
	}
	return accesses
}
