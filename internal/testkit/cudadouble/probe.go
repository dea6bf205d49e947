package cudadouble

import (
	"fmt"
	"math"
	"os"
)

// State is what the double knows about one device.
type State struct {
	Retains int   // holds on the primary context, which is active if there is any
	Calls   int64 // attempts to retain the context, and calls made in it
	Live    int64 // allocations, ranges, mappings, streams, events, modules, functions and graphs not yet released
	Used    int64 // bytes of device memory
}

// Device gives the state of a device. Like all the probes it is safe across goroutines, and panics unless Run has
// returned true.
func Device(ordinal int) State {
	get := func(what string) int64 { return probe(what, "", ordinal, 0) }
	return State{Retains: int(get("retains")), Calls: get("calls"), Live: get("live"), Used: get("used")}
}

// Calls counts the calls so far to a driver function, such as "cuMemAlloc_v2", or to all of them if the name is empty.
func Calls(function string) int64 { return probe("tally", function, 0, 0) }

// Loaded reports whether anything has loaded libcuda yet. Every other probe loads it.
func Loaded() bool { return loaded() }

// Current gives the device whose context is current on this thread, or -1, and the depth of the thread's stack of
// contexts. The caller has locked its thread, as for Push and Pop.
func Current() (ordinal, depth int) {
	return int(probe("current", "", 0, 0)), int(probe("depth", "", 0, 0))
}

// Push makes a device's context current on this thread as another library would, but without retaining it.
func Push(ordinal int) { probe("push", "", ordinal, 0) }

// Pop undoes Push.
func Pop() { probe("pop", "", 0, 0) }

// Fail lets a number of calls to a driver function pass, then has one do nothing and give the code. An empty name
// stands for any function but those that switch contexts. It replaces an earlier Fail; code 0 only cancels that.
func Fail(function string, after, code int) { probe("fail", function, after, code) }

// Fault breaks a device as a kernel's fault would, such as with code 700: its pending work is dropped, and calls in
// its context give the code until its last release. Calls that free something still do.
func Fault(ordinal, code int) { probe("fault", "", ordinal, code) }

func probe(what, name string, n, code int) int64 {
	if _, child := os.LookupEnv(childVariable); !child {
		panic("cudadouble: probes work only after Run has returned true")
	}
	answer := ask(what, name, n, code)
	if answer == math.MinInt64 {
		panic(fmt.Sprintf("cudadouble: the double cannot answer %s(%d)", what, n))
	}
	return answer
}
