package devmgr

import (
	"errors"
	"sync"
)

// service is the queue that the package uses for work of its own on a device: building graphs, trying peers and
// checking guards. None of that follows a user's work, so it is soon over.
type service struct {
	device *Device

	// mu guards runners, and is held for the whole of a loan. Only the holder of routes.mu takes those of two devices.
	mu      sync.Mutex
	runners []*runner // the last is in use; the others have failed, and keep their failures for close
}

// lend gives f the only use of the queue, which is made at first need, and again after a failure.
func (s *service) lend(f func(*runner) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.runners); n == 0 || s.runners[n-1].stream.Failure() != nil {
		r, err := s.device.openRunner("gpuyard", 0)
		if err != nil {
			return err
		}
		s.runners = append(s.runners, r)
	}
	return f(s.runners[len(s.runners)-1])
}

// close is for a manager that has no call in progress.
func (s *service) close() (err error) {
	for _, r := range s.runners {
		err = errors.Join(err, r.close())
	}
	return err
}
