package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/inspection"
	"github.com/gpuyard/gpuyard/internal/stream"
)

const (
	maxRequest     = 4 << 10
	requestTimeout = 2 * time.Second
)

// replyTimeout is a variable so that tests can tell its effect from that of Close.
var replyTimeout = 5 * time.Second

// job is what clients are told about.
type job struct {
	devices []*devmgr.Device
	command string
	rank    *int
	started time.Time
	steps   func() int64
	watcher *watcher
}

func newJob(m *devmgr.Manager) *job {
	var streams []*stream.Device
	for _, d := range engine.Of(m).Devices {
		streams = append(streams, d.Streams)
	}
	j := &job{devices: m.Devices(), started: time.Now(), steps: engine.Of(m).Steps.Load, watcher: newWatcher(streams)}
	if len(os.Args) > 0 {
		j.command = filepath.Base(os.Args[0])
	}
	if rank, err := config.DetectRank(); err == nil {
		j.rank = &rank.Global
	}
	return j
}

// answer serves a connection's one request. No lock of the manager's is held while it reads or writes.
func (j *job) answer(conn net.Conn) error {
	if err := conn.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	var request inspection.Request
	var reply inspection.Reply
	switch err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&request); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		reply.Error = "no request came in time"
	case err != nil:
		reply.Error = "malformed request: " + err.Error()
	case request.Version != inspection.Version:
		reply.Error = fmt.Sprintf("protocol %d is not served, only %d", request.Version, inspection.Version)
	case request.Topic != inspection.TopicStats && request.Topic != inspection.TopicSites:
		reply.Error = fmt.Sprintf("unknown topic %q", request.Topic)
	default:
		reply = j.describe(request)
	}
	reply.Version = inspection.Version
	if err := conn.SetWriteDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	return json.NewEncoder(conn).Encode(reply)
}

func (j *job) describe(request inspection.Request) inspection.Reply {
	reply := inspection.Reply{Command: j.command, Rank: j.rank, Uptime: time.Since(j.started), Steps: j.steps()}
	looks := j.watcher.extend(request.Watch)
	for i, d := range j.devices {
		device := inspection.Device{Info: d.Info()}
		if request.Topic == inspection.TopicSites {
			device.Sites = d.Sites()
		} else {
			device.Queues = d.QueueStats() // first, since it may find that waiting bytes are idle
			device.Stats, device.Looks = d.Stats(), looks[i]
		}
		reply.Devices = append(reply.Devices, device)
	}
	return reply
}
