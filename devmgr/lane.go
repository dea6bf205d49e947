package devmgr

import (
	"errors"
	"fmt"
	"sync"
)

// lane runs the hops of one queue's staged copies on one device. Each queue has its own, since sharing one would
// order the copies of unrelated queues.
type lane struct{ *runner }

// lanes is a queue's lanes, each made at first need.
type lanes struct {
	owner    *runner
	priority int

	// mu guards made and side, and is held while the driver makes a queue.
	mu   sync.Mutex
	made map[*Device]lane
	side *Queue
}

// on gives the lane on a device. The caller has entered the queue.
func (l *lanes) on(d *Device) (lane, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ok := l.made[d]; ok {
		return known, nil
	}
	name := fmt.Sprintf("staging for %s of device %d", l.owner.stream.Name(), l.owner.device.info.Index)
	r, err := d.openRunner(name, l.priority)
	if err != nil {
		return lane{}, err
	}
	if l.made == nil {
		l.made = map[*Device]lane{}
	}
	l.made[d] = lane{r}
	return lane{r}, nil
}

// sideQueue gives a second queue of the owner's device, for the exchanges that run beside the owner's kernels. The
// caller has entered the queue.
func (l *lanes) sideQueue() (*Queue, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.side == nil {
		r, err := l.owner.device.openRunner("exchange for "+l.owner.stream.Name(), l.priority+1)
		if err != nil {
			return nil, err
		}
		l.side = newQueue(r, l.priority+1)
	}
	return l.side, nil
}

// allocator is the runner that takes the queue's staging memory from a device's pool.
func (l *lanes) allocator(d *Device) (*runner, error) {
	if d == l.owner.device {
		return l.owner, nil
	}
	far, err := l.on(d)
	return far.runner, err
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
