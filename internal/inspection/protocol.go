// Package inspection is what package inspect and devctl share: where the sockets lie, what is said over them, and the
// client.
//
// A connection carries one [Request] and one [Reply], each a line of JSON, and then ends.
package inspection

import (
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
)

// Version changes when a field goes or changes its meaning, but not when one is added.
const Version = 1

// Topic is what a client asks about.
type Topic string

// The topics.
const (
	TopicStats Topic = "stats"
	TopicSites Topic = "sites"
)

// Request is a client's question.
type Request struct {
	Version int   `json:"version"`
	Topic   Topic `json:"topic"`
	// Watch asks the job to keep looking at how busy its devices are for this long, for the sake of the next request.
	Watch time.Duration `json:"watch_ns,omitempty"`
}

// Reply describes one manager. With an Error it holds nothing else but the Version.
type Reply struct {
	Version int    `json:"version"`
	Error   string `json:"error,omitempty"`

	Command string `json:"command,omitempty"`
	Rank    *int   `json:"rank,omitempty"` // nil outside a parallel job
	// Uptime is read from the job's clock beside the counters, so that a late delivery does not distort rates.
	Uptime  time.Duration `json:"uptime_ns,omitempty"`
	Steps   int64         `json:"steps,omitempty"` // begun since Open
	Devices []Device      `json:"devices,omitempty"`
}

// Device is one device of a Reply.
type Device struct {
	Info   devmgr.Info         `json:"info"`
	Stats  devmgr.Stats        `json:"stats,omitzero"`  // for TopicStats
	Queues []devmgr.QueueStats `json:"queues,omitzero"` // likewise
	Sites  []devmgr.Site       `json:"sites,omitzero"`  // for TopicSites; nil, rather than empty, if they are off
	Looks  Looks               `json:"looks,omitzero"`  // for TopicStats
}

// Looks counts how often a watched device was looked at.
type Looks struct {
	All  int64 `json:"all"`
	Busy int64 `json:"busy"` // it was at work
	// DriverCalls is those that the looks made. The device's Stats include them.
	DriverCalls int64 `json:"driver_calls"`
}
