package backend

// Command is a launch, a copy or a fill, with the arguments that Queue's method of that name takes. Or else it is a
// launch of another library's.
type Command struct {
	Launch   *Launch // nil for a copy or a fill
	Dst, Src Ref
	Box      Box    // of a fill, a single row
	Pattern  []byte // empty for a copy
	Foreign  ForeignLaunch
}

// Node is one command of a graph.
type Node struct {
	Command
	// Context is that of the device that runs the command: the graph's own, or another of a Unified driver.
	Context Context
	// After lists the earlier nodes that must be complete before this one starts, each once.
	After []int
}

// Graph is commands that the driver runs as one.
type Graph interface {
	// Update gives a node of the graph's own device another command, for the replays that follow. The new command is of
	// the old one's kind: a launch of the same kernel, a copy of one run within the device, or a fill whose pattern has
	// the same length, of up to 4 bytes. After an error the graph is only closed.
	Update(node int, c *Command) error
	// Close releases a graph whose replays have finished.
	Close() error
}

// ForeignWork is what another library enqueued during Queue.Intercept. It is never 0.
type ForeignWork uintptr

// ForeignLaunch is one launch of a ForeignWork, and is valid until that is released.
type ForeignLaunch struct {
	Handle uintptr // 0 if there is no launch
	// Kind is the same for launches that can take each other's place in Graph.Update.
	Kind uint64
}

// Intercepted is the outcome of Queue.Intercept.
type Intercepted struct {
	// Work is 0 if all of it was discarded. That happens if the library made a call that cannot be put off, such as a
	// wait, a free or a copy of pageable memory, or if any thread waited for the whole device meanwhile.
	Work ForeignWork
	// Launches is the work in order, if it is a few launches and nothing else. Otherwise it is nil. It is valid until the
	// queue's next call.
	Launches []ForeignLaunch
}
