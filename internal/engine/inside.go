package engine

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/errclass"
)

// openCaptures knows which goroutines are inside a capture's function. A command that one of those sends to a real
// queue is a mistake, while any other goroutine may use the same queue meanwhile.
type openCaptures struct {
	count atomic.Int64 // spares every command the look-up while no capture is open
	by    sync.Map     // has a *capture for a goroutine's name
}

// goroutineName is the start of the caller's stack trace, such as "goroutine 7". Nothing else tells goroutines apart.
func goroutineName() string {
	var trace [32]byte
	name, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte(" ["))
	return string(name)
}

// runInside calls f as the function of a capture.
func (o *openCaptures) runInside(c *capture, f func() error) error {
	name := goroutineName()
	o.count.Add(1)
	defer o.count.Add(-1)
	if outer, nested := o.by.Swap(name, c); nested {
		defer o.by.Store(name, outer)
	} else {
		defer o.by.Delete(name)
	}
	return f()
}

// current is the capture that the caller is inside, or nil.
func (o *openCaptures) current() *capture {
	if o.count.Load() == 0 {
		return nil
	}
	inside, _ := o.by.Load(goroutineName())
	c, _ := inside.(*capture)
	return c
}

// checkOutside refuses a command for a real queue if the caller is inside a capture, which it also spoils.
func (o *openCaptures) checkOutside(q *Queue) error {
	if c := o.current(); c != nil {
		return c.spoil(errclass.Invalidf("the command at %s was sent to the real %s from inside a capture, where it "+
			"would run once and be no part of the graph; use the stand-in that the capture's function is given, or "+
			"make the call before the capture", q.device.Owner.CallSite(), q.Stream()))
	}
	return nil
}

// OnBehalf gives a way to run functions on other goroutines as if the caller ran them: inside its capture, if it is
// inside one.
func (m *Manager) OnBehalf() func(f func() error) error {
	c := m.captures.current()
	return func(f func() error) error {
		if c == nil {
			return f()
		}
		return m.captures.runInside(c, f)
	}
}
