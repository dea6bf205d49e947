package timeline

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// maxTime bounds the times in a file, so that no sum or difference of a few of them overflows.
const maxTime = 10 * 365 * 24 * time.Hour

const absentInt = math.MinInt

// event has the fields of every event that a Writer makes. Times are in microseconds.
type event struct {
	Phase    string  `json:"ph"`
	Name     string  `json:"name"`
	Category string  `json:"cat"`
	PID      int     `json:"pid"`
	Time     float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Args     args    `json:"args"`
}

type args struct {
	Queue         int     `json:"queue"`
	Submitted     float64 `json:"submitted"`
	Bytes         int64   `json:"bytes"`
	Cause         string  `json:"cause"`
	Seq           uint64  `json:"seq"`
	AwaitedDevice int     `json:"awaited_device"`
	AwaitedQueue  int     `json:"awaited_queue"`
	AwaitedSeq    uint64  `json:"awaited_seq"`
	From          int     `json:"from"`
	To            int     `json:"to"`
	Live          int64   `json:"live"`
	Reserved      int64   `json:"reserved"`
	Name          string  `json:"name"`
	Device        string  `json:"device"`
	Total         int64   `json:"total"`
	Failed        int64   `json:"failed"`
	Unedited      bool    `json:"unedited"`
	Version       int     `json:"version"`
	Rank          int     `json:"rank"`
	Ranks         int     `json:"ranks"`
	Host          string  `json:"host"`
	PID           int     `json:"os_pid"`
	Origin        string  `json:"origin"`
}

// blankEvent lets a missing field be told from a zero.
var blankEvent = event{Time: math.NaN(), Duration: math.NaN(), Args: args{Queue: absentInt, Rank: -1}}

// builder turns events into a Trace.
type builder struct {
	trace     Trace
	sawHeader bool
	sawEnd    bool
	devices   map[int]*deviceNames
	names     map[string]string // so that a million launches of a kernel share one string
	samples   map[int]Sample    // each device's latest, whose pinned half is a later event
}

type deviceNames struct {
	name   string
	queues map[int]string
}

func newBuilder() *builder {
	return &builder{devices: map[int]*deviceNames{}, names: map[string]string{}, samples: map[int]Sample{}}
}

func (b *builder) header(e *event, mistyped *json.UnmarshalTypeError) error {
	switch {
	case e.Name != headerEvent:
		return fmt.Errorf("%w: its first event is not %q; open other tools' traces in Perfetto",
			errForeign, headerEvent)
	case e.Args.Version > formatVersion:
		return fmt.Errorf("the file has format version %d, but this gpuyard reads up to version %d: use a newer one",
			e.Args.Version, formatVersion)
	case mistyped != nil:
		return fmt.Errorf("header: %w", wrongType(mistyped))
	case e.Args.Version < 1:
		return errors.New("the header has no format version")
	}
	origin, err := time.Parse(time.RFC3339Nano, e.Args.Origin)
	if err != nil {
		return fmt.Errorf("the header's origin %q is not an RFC 3339 time", e.Args.Origin)
	}
	b.trace.Header = Header{Rank: e.Args.Rank, Ranks: e.Args.Ranks, Host: e.Args.Host, PID: e.Args.PID, Origin: origin}
	b.trace.Unedited = e.Args.Unedited
	b.sawHeader = true
	return nil
}

func (b *builder) add(e *event, mistyped *json.UnmarshalTypeError) error {
	var add func(*builder, *event) error
	switch {
	case e.Phase == "":
		return errors.New(`it has no "ph" string`)
	case e.Phase == "X":
		add = (*builder).span
	case e.Phase == "C" && (e.Name == devicePoolCounter || e.Name == pinnedPoolCounter):
		add = (*builder).counter
	case e.Phase == "M":
		add = metadata[e.Name]
	}
	if add == nil {
		return nil
	}
	if mistyped != nil {
		return wrongType(mistyped)
	}
	return add(b, e)
}

var metadata = map[string]func(*builder, *event) error{
	headerEvent: func(*builder, *event) error {
		return errors.New("a second recording begins; keep each in its own file")
	},
	processEvent: func(b *builder, e *event) error {
		if e.PID >= firstDevicePID {
			b.device(e.PID - firstDevicePID).name = e.Args.Device
		}
		return nil
	},
	threadEvent: func(b *builder, e *event) error {
		if e.PID >= firstDevicePID && e.Args.Queue != absentInt {
			b.device(e.PID - firstDevicePID).queues[e.Args.Queue] = e.Args.Name
		}
		return nil
	},
	droppedEvent: func(b *builder, e *event) error {
		b.trace.Dropped = max(b.trace.Dropped, e.Args.Total)
		b.trace.Failed = max(b.trace.Failed, e.Args.Failed)
		return nil
	},
	unseenEvent: func(b *builder, _ *event) error {
		b.trace.UnseenWork = true
		return nil
	},
	endEvent: func(b *builder, _ *event) error {
		b.sawEnd = true
		return nil
	},
}

func wrongType(err *json.UnmarshalTypeError) error {
	return fmt.Errorf("%q has the wrong type: want %v, got %s", err.Field, err.Type.Kind(), err.Value)
}

func (b *builder) span(e *event) error {
	kind := slices.Index(kindNames[:], e.Category)
	cause := slices.Index(causeNames[:], cmp.Or(e.Args.Cause, causeNames[CauseNone]))
	switch {
	case kind < int(KindKernel):
		return fmt.Errorf(`"cat" is %q, which is no kind of span`, e.Category)
	case cause < 0:
		return fmt.Errorf(`"cause" is %q, which is no known cause`, e.Args.Cause)
	case e.Args.Queue == absentInt:
		return errors.New(`it has no "queue"`)
	case e.Duration < 0:
		return fmt.Errorf(`"dur" is negative: %v`, e.Duration)
	case e.Args.Bytes < 0:
		return fmt.Errorf(`"bytes" is negative: %d`, e.Args.Bytes)
	}
	start, errStart := fromMicros("ts", e.Time)
	length, errLength := fromMicros("dur", e.Duration)
	submitted, errSubmitted := fromMicros("submitted", e.Args.Submitted)
	if err := cmp.Or(errStart, errLength, errSubmitted); err != nil {
		return err
	}
	s := Span{
		Device: AllDevices, Queue: HostLane, Kind: Kind(kind), Name: b.intern(e.Name), Start: start,
		End: start + length, Submitted: max(submitted, 0), Bytes: e.Args.Bytes, Cause: Cause(cause),
		Seq: e.Args.Seq, Awaited: Point{e.Args.AwaitedDevice, e.Args.AwaitedQueue, e.Args.AwaitedSeq},
		Between: Pair{e.Args.From, e.Args.To},
	}
	if !s.Kind.namedByUser() {
		if e.PID < firstDevicePID {
			return notADevice(e.PID)
		}
		s.Device, s.Queue = e.PID-firstDevicePID, e.Args.Queue
		queues := b.device(s.Device).queues
		if _, known := queues[s.Queue]; !known && !s.Kind.timedOnHost() {
			queues[s.Queue] = ""
		}
	}
	b.trace.Spans = append(b.trace.Spans, s)
	return nil
}

func (b *builder) counter(e *event) error {
	at, err := fromMicros("ts", e.Time)
	if err != nil {
		return err
	}
	if e.PID < firstDevicePID {
		return notADevice(e.PID)
	}
	s := b.samples[e.PID]
	s.Device, s.At = e.PID-firstDevicePID, at
	b.device(s.Device)
	if e.Name == devicePoolCounter {
		s.Live, s.Reserved = e.Args.Live, e.Args.Reserved
	} else {
		s.PinnedLive, s.PinnedReserved = e.Args.Live, e.Args.Reserved
		b.trace.Memory = append(b.trace.Memory, s)
	}
	b.samples[e.PID] = s
	return nil
}

func notADevice(pid int) error {
	return fmt.Errorf(`"pid" is %d, but those of devices start at %d`, pid, firstDevicePID)
}

func fromMicros(field string, micros float64) (time.Duration, error) {
	ns := math.Round(micros * 1000)
	switch {
	case math.IsNaN(ns):
		return 0, fmt.Errorf("it has no %q", field)
	case math.Abs(ns) > float64(maxTime):
		return 0, fmt.Errorf("%q is %v microseconds, which is over ten years", field, micros)
	}
	return time.Duration(ns), nil
}

func (b *builder) intern(name string) string {
	if known, ok := b.names[name]; ok {
		return known
	}
	b.names[name] = name
	return name
}

func (b *builder) device(id int) *deviceNames {
	d := b.devices[id]
	if d == nil {
		d = &deviceNames{queues: map[int]string{}}
		b.devices[id] = d
	}
	return d
}

func (b *builder) finish() *Trace {
	t := b.trace
	t.Truncated = !b.sawEnd
	for _, id := range slices.Sorted(maps.Keys(b.devices)) {
		names := b.devices[id]
		d := Device{ID: id, Name: names.name}
		for _, queue := range slices.Sorted(maps.Keys(names.queues)) {
			d.Queues = append(d.Queues, Queue{ID: queue, Name: names.queues[queue]})
		}
		t.Devices = append(t.Devices, d)
	}
	slices.SortStableFunc(t.Memory, func(a, b Sample) int { return cmp.Compare(a.At, b.At) })
	return &t
}
