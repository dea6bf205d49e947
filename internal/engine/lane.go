package engine

import (
	"errors"
	"fmt"
	"sync"
)

// lanes is the queues that help one queue, each made at first need. A lane runs that queue's copies on one device. Each
// queue has its own, since sharing them would order the copies of unrelated queues.
type lanes struct {
	owner    *runner
	priority int

	// mu guards made and side, and is held while the driver makes a queue.
	mu   sync.Mutex
	made map[*Device]*runner
	side *Queue
}

// on gives the lane on a device. The caller has entered the queue.
func (l *lanes) on(d *Device) (*runner, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ok := l.made[d]; ok {
		return known, nil
	}
	r, err := d.openRunner(fmt.Sprintf("staging for %s of device %d", l.owner.stream.Name(), l.owner.device.Index),
		l.priority)
	if err != nil {
		return nil, err
	}
	if l.made == nil {
		l.made = map[*Device]*runner{}
	}
	l.made[d] = r
	return r, nil
}

// runnerOn is the queue's own runner on its own device, and its lane on any other.
func (l *lanes) runnerOn(d *Device) (*runner, error) {
	if d == l.owner.device {
		return l.owner, nil
	}
	return l.on(d)
}

// Side gives a second queue of q's device, for the exchanges that run beside q's kernels. It belongs to q. The side
// queue of a stand-in is a stand-in.
func (q *Queue) Side() (*Queue, error) {
	if err := q.Enter(); err != nil {
		return nil, err
	}
	defer q.Leave()
	l := &q.lanes
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.side == nil {
		native, err := q.device.Driver.NewQueue(l.priority + 1)
		if err != nil {
			return nil, err
		}
		l.side = q.device.NewQueue(native, "exchange for "+q.Stream().Name(), l.priority+1)
	}
	if q.capture != nil {
		return q.capture.standIn(l.side), nil
	}
	return l.side, nil
}

// close is for a queue that has no call in progress.
func (l *lanes) close() (err error) {
	if l.side != nil {
		err = l.side.Close()
	}
	for _, made := range l.made {
		err = errors.Join(err, made.close())
	}
	return err
}
