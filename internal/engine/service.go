package engine

import (
	"cmp"
	"sync"
)

// service is the queue that the engine uses for work of its own on a device: trying peers, checking guards and
// copying what Export lends. Each first waits elsewhere for the user's work, so it is soon over.
type service struct {
	device *Device

	// mu guards runner, and is held throughout lend. Only the holder of routes.mu takes those of two devices.
	mu     sync.Mutex
	runner *runner
}

// lend gives f the only use of the queue, which is made at first need. One that fails is closed, and its failure is
// the borrower's to report.
func (s *service) lend(f func(*runner) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runner == nil {
		if s.runner, err = s.device.openRunner("gpuyard", 0); err != nil {
			return err
		}
	}
	if err = f(s.runner); s.runner.stream.Failure() != nil {
		err = cmp.Or(err, s.close())
	}
	return err
}

// close is for the holder of mu, or a manager that has no call in progress.
func (s *service) close() error {
	r := s.runner
	if s.runner = nil; r == nil {
		return nil
	}
	return r.close()
}
