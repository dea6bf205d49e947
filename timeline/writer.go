package timeline

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// flushAt bounds the bytes that a Writer holds, and so what a killed process loses.
const flushAt = 64 << 10

var errWriterClosed = errors.New("timeline: the writer is closed")

// Writer streams a recording as Chrome trace JSON. It is for one goroutine, takes spans in any order and, once warm,
// does not allocate for them. It draws an arrow from a wait's cause only if that queue's spans come in order. Any
// method may block on the destination. Flush and Close report the first failure.
type Writer struct {
	out    io.Writer
	seeker io.Seeker // nil unless the closing brackets can be written now and overwritten later
	buf    []byte

	lanes      map[laneKey][]*thread
	queueNames map[laneKey]string
	histories  map[laneKey]*history
	flows      int64 // written so far
	nextTID    int
	dropped    int64
	failed     int64
	unseenWork bool

	closed   bool
	writeErr error // stops all further output
	inputErr error // only the refused item is lost
}

// NewWriter starts a recording on w, which the caller still owns and closes. If w can seek, as a regular file can,
// it holds valid JSON after every Flush. Otherwise it does so after Close, though [Read] takes it at any length.
func NewWriter(w io.Writer, h Header) *Writer {
	tw := &Writer{
		out: w, seeker: rewindable(w), buf: make([]byte, 0, flushAt+4096),
		lanes: map[laneKey][]*thread{}, queueNames: map[laneKey]string{}, histories: map[laneKey]*history{},
		nextTID: firstTID,
	}
	b := append(tw.buf, opening+`{"ph":"M","name":"`+headerEvent+`"`...)
	b = appendInt(b, `,"pid":`, AllDevices+firstDevicePID)
	b = appendInt(b, `,"args":{"version":`, formatVersion)
	b = appendInt(b, `,"rank":`, int64(h.Rank))
	if h.Ranks > 0 {
		b = appendInt(b, `,"ranks":`, int64(h.Ranks))
	}
	b = appendString(b, `,"host":`, h.Host)
	b = appendInt(b, `,"os_pid":`, int64(h.PID))
	tw.buf = appendString(b, `,"origin":`, h.Origin.UTC().Format(time.RFC3339Nano))
	tw.endEvent()

	name := "host"
	if h.Rank >= 0 {
		name = "rank " + strconv.Itoa(h.Rank)
	}
	tw.beginEvent("M", processEvent, AllDevices)
	tw.buf = appendString(tw.buf, `,"args":{"name":`, name)
	tw.endEvent()
	if tw.seeker != nil {
		tw.drain()
	}
	return tw
}

// rewindable returns w as a Seeker unless it is a pipe, a terminal or a file that only appends.
func rewindable(w io.Writer) io.Seeker {
	seeker, ok := w.(io.Seeker)
	if !ok {
		return nil
	}
	at, err := seeker.Seek(0, io.SeekCurrent)
	if writerAt, ok := w.(io.WriterAt); ok && err == nil {
		_, err = writerAt.WriteAt(nil, at)
	}
	if err != nil {
		return nil
	}
	return seeker
}

// Device names a device.
func (w *Writer) Device(id int, name string) {
	if !w.acceptDevice(id) {
		return
	}
	w.beginEvent("M", processEvent, id)
	w.buf = appendString(w.buf, `,"args":{"name":`, "device "+strconv.Itoa(id)+": "+name)
	w.buf = appendString(w.buf, `,"device":`, name)
	w.endEvent()
}

// Queue names a queue of a device, unless it has that name already.
func (w *Writer) Queue(device, id int, name string) {
	key := laneKey{device: device, queue: id}
	if old, named := w.queueNames[key]; named && old == name || !w.acceptDevice(device) {
		return
	}
	w.queueNames[key] = name
	w.nameThread(device, w.queueThread(device, id), name)
	w.buf = appendInt(w.buf, `,"queue":`, int64(id))
	w.endEvent()
}

// Span adds a span. One that ends before it starts, as clock corrections can make it, gets no length.
func (w *Writer) Span(s Span) {
	switch {
	case !s.Kind.valid() || !s.Cause.valid() || s.Bytes < 0:
		w.refuse(fmt.Errorf("timeline: span %q is invalid: kind %v, cause %v, %d bytes",
			s.Name, s.Kind, s.Cause, s.Bytes))
		return
	case s.Kind.namedByUser():
		s.Device, s.Queue = AllDevices, HostLane
	case !w.acceptDevice(s.Device):
		return
	}
	if s.Name == "" {
		s.Name = kindNames[s.Kind]
	}
	s.End = max(s.End, s.Start)

	tid := w.threadFor(&s)
	w.beginEvent("X", s.Name, s.Device)
	b := appendInt(w.buf, `,"tid":`, int64(tid))
	b = appendString(b, `,"cat":`, kindNames[s.Kind])
	b = appendMicros(b, `,"ts":`, s.Start)
	b = appendMicros(b, `,"dur":`, s.End-s.Start)
	b = appendInt(b, `,"args":{"queue":`, int64(s.Queue))
	if s.Submitted > 0 {
		b = appendMicros(b, `,"submitted":`, s.Submitted)
	}
	if s.Bytes != 0 {
		b = appendInt(b, `,"bytes":`, s.Bytes)
	}
	if s.Cause != CauseNone {
		b = appendString(b, `,"cause":`, causeNames[s.Cause])
	}
	if s.Seq != 0 {
		b = appendUint(b, `,"seq":`, s.Seq)
	}
	if p := s.Awaited; p.Seq != 0 {
		b = appendInt(b, `,"awaited_device":`, int64(p.Device))
		b = appendInt(b, `,"awaited_queue":`, int64(p.Queue))
		b = appendUint(b, `,"awaited_seq":`, p.Seq)
	}
	if p := s.Between; p.From != p.To {
		b = appendInt(b, `,"from":`, int64(p.From))
		b = appendInt(b, `,"to":`, int64(p.To))
	}
	w.buf = b
	w.endEvent()
	w.link(&s, tid)
}

// Memory adds a point to a device's memory curves.
func (w *Writer) Memory(s Sample) {
	if w.acceptDevice(s.Device) {
		w.counter(devicePoolCounter, s.Device, s.At, s.Live, s.Reserved)
		w.counter(pinnedPoolCounter, s.Device, s.At, s.PinnedLive, s.PinnedReserved)
	}
}

func (w *Writer) counter(name string, device int, at time.Duration, live, reserved int64) {
	w.beginEvent("C", name, device)
	w.buf = appendMicros(w.buf, `,"ts":`, at)
	w.buf = appendInt(w.buf, `,"args":{"live":`, live)
	w.buf = appendInt(w.buf, `,"reserved":`, reserved)
	w.endEvent()
}

// Dropped records how many spans have been lost since the recording began, and how many of those are of work that
// failed. Repeating the totals writes nothing.
func (w *Writer) Dropped(total, failed int64) {
	if total <= w.dropped && failed <= w.failed {
		return
	}
	w.dropped, w.failed = total, failed
	w.beginEvent("M", droppedEvent, AllDevices)
	w.buf = appendInt(w.buf, `,"args":{"total":`, total)
	if failed > 0 {
		w.buf = appendInt(w.buf, `,"failed":`, failed)
	}
	w.endEvent()
}

// UnseenWork records, if it is so, that the devices also run work which has no spans. Repeating it writes nothing.
func (w *Writer) UnseenWork(unseen bool) {
	if unseen && !w.unseenWork {
		w.unseenWork = true
		w.beginEvent("M", unseenEvent, AllDevices)
		w.buf = append(w.buf, `,"args":{`...)
		w.endEvent()
	}
}

// Flush hands everything so far to the destination, where it survives the death of the process.
func (w *Writer) Flush() error {
	if w.closed {
		return errWriterClosed
	}
	w.drain()
	return errors.Join(w.writeErr, w.inputErr)
}

// Close marks the recording as complete and flushes it. It leaves the destination open and is safe to repeat.
func (w *Writer) Close() error {
	if !w.closed {
		w.linkTheRest()
		w.beginEvent("M", endEvent, AllDevices)
		w.buf = append(w.buf, `,"args":{}}`+closing...)
		w.seeker = nil
		w.drain()
		w.closed = true
	}
	return errors.Join(w.writeErr, w.inputErr)
}

func (w *Writer) acceptDevice(id int) bool {
	if id < 0 {
		w.refuse(fmt.Errorf("timeline: device %d is negative; only steps and regions have no device", id))
	}
	return id >= 0
}

func (w *Writer) refuse(err error) {
	if w.inputErr == nil {
		w.inputErr = err
	}
}

func (w *Writer) beginEvent(phase, name string, device int) {
	w.buf = appendString(w.buf, ",\n"+`{"ph":`, phase)
	w.buf = appendString(w.buf, `,"name":`, name)
	w.buf = appendInt(w.buf, `,"pid":`, int64(device)+firstDevicePID)
}

// endEvent closes the event's arguments and the event.
func (w *Writer) endEvent() {
	w.buf = append(w.buf, "}}"...)
	if len(w.buf) >= flushAt {
		w.drain()
	}
}

func (w *Writer) drain() {
	pending := w.buf
	w.buf = w.buf[:0]
	if len(pending) == 0 || w.closed || w.writeErr != nil {
		return
	}
	if w.seeker != nil {
		pending = append(pending, closing...)
	}
	_, err := w.out.Write(pending)
	if err == nil && w.seeker != nil {
		_, err = w.seeker.Seek(-int64(len(closing)), io.SeekCurrent)
	}
	if err != nil {
		w.writeErr = fmt.Errorf("timeline: writing: %w", err)
	}
}
