package backend

// Command is a launch, a copy or a fill, with the arguments that Queue's method of that name takes.
type Command struct {
	Launch   *Launch // nil for a copy or a fill
	Dst, Src Ref
	Box      Box    // of a fill, a single row
	Pattern  []byte // empty for a copy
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
	// Close releases a graph whose replays have finished.
	Close() error
}
