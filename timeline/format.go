package timeline

import (
	"strconv"
	"time"
	"unicode/utf8"
)

// The file format. Everything is an event in "traceEvents", the header included, because trace viewers may stop at
// a top-level key that they do not know. Readers skip unknown events and fields, so adding one needs no new version.
const (
	formatVersion = 1

	opening = `{"traceEvents":[` + "\n"
	closing = "\n]}\n"

	headerEvent  = "gpuyard_timeline"
	droppedEvent = "gpuyard_dropped"
	unseenEvent  = "gpuyard_unseen_work"
	endEvent     = "gpuyard_end" // absent if the process never closed the file
	processEvent = "process_name"
	threadEvent  = "thread_name"
	flowEvent    = "wait" // also its category

	devicePoolCounter = "device pool bytes"
	pinnedPoolCounter = "pinned pool bytes"

	// Viewers treat process 0 as the kernel's, so AllDevices is process 1 and device 0 is process 2.
	firstDevicePID = 2
	// Threads are numbered above the processes, since viewers take an equal number to mean a main thread.
	firstTID = 1000
)

func appendInt(b []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(b, prefix...), n, 10)
}

func appendUint(b []byte, prefix string, n uint64) []byte {
	return strconv.AppendUint(append(b, prefix...), n, 10)
}

// appendMicros writes d in the format's unit, microseconds, and keeps every nanosecond.
func appendMicros(b []byte, prefix string, d time.Duration) []byte {
	b = append(b, prefix...)
	ns := uint64(d)
	if d < 0 {
		b, ns = append(b, '-'), -ns
	}
	b = strconv.AppendUint(b, ns/1000, 10)
	if rest := ns % 1000; rest != 0 {
		b = append(b, '.', byte('0'+rest/100), byte('0'+rest/10%10), byte('0'+rest%10))
	}
	return b
}

// appendString writes s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func appendString(b []byte, prefix, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(append(b, prefix...), '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}
