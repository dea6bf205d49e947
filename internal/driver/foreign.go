package driver

import (
	"runtime"
	"sync/atomic"
	"time"
)

// foreignCalls keeps apart two kinds of call that other libraries get in one context. A call that is intercepted has
// its stream captured. One that may wait for the whole device would fail meanwhile, and would spoil that capture too.
type foreignCalls struct {
	intercepted, mayWait atomic.Int32 // the calls in progress
}

// interceptionPatience bounds the wait for an intercepted call, which takes microseconds unless its function breaks the
// rule that it waits for no other goroutine.
const interceptionPatience = time.Second

// ExcludeInterception waits for the context's intercepted calls, and admits no more until AllowInterception.
func (c *Context) ExcludeInterception() {
	calls := &c.shared.foreign
	calls.mayWait.Add(1)
	for start := time.Now(); calls.intercepted.Load() != 0 && time.Since(start) < interceptionPatience; {
		runtime.Gosched()
	}
}

// AllowInterception undoes one ExcludeInterception.
func (c *Context) AllowInterception() { c.shared.foreign.mayWait.Add(-1) }

// BeginInterception reports whether a call may be intercepted now. If so, EndInterception follows that call.
func (c *Context) BeginInterception() bool {
	calls := &c.shared.foreign
	calls.intercepted.Add(1)
	if calls.mayWait.Load() != 0 {
		c.EndInterception()
		return false
	}
	return true
}

// EndInterception follows a call that BeginInterception admitted.
func (c *Context) EndInterception() { c.shared.foreign.intercepted.Add(-1) }
