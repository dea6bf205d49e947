package trace

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Columns of both log formats.
const (
	logAction = iota
	logBuffer
	logSize
	logStream
)

// ledger follows a log's buffers and streams by the names of type K that the log gives them. A name may be used again
// once its buffer is freed.
type ledger[K comparable] struct {
	builder *builder
	live    map[K]liveBuffer
	streams map[K]int
}

type liveBuffer struct {
	index, line int
	size        int64
}

func newLedger[K comparable](b *builder) *ledger[K] {
	return &ledger[K]{builder: b, live: map[K]liveBuffer{}, streams: map[K]int{}}
}

func (l *ledger[K]) stream(name K) int {
	index, known := l.streams[name]
	if !known {
		index = len(l.streams)
		l.streams[name] = index
	}
	return index
}

// alloc takes the buffer's name as written too, for its error.
func (l *ledger[K]) alloc(name, stream K, size int64, written string, line int) error {
	if earlier, isLive := l.live[name]; isLive {
		return fmt.Errorf("%s is allocated again while still live from line %d; a free is missing or a row is repeated",
			quote(written), earlier.line)
	}
	index, err := l.builder.alloc(size, l.stream(stream))
	l.live[name] = liveBuffer{index, line, size}
	return err
}

func (l *ledger[K]) free(name, stream K) (freed liveBuffer, wasLive bool) {
	if freed, wasLive = l.live[name]; wasLive {
		delete(l.live, name)
		l.builder.free(freed.index, freed.size, l.stream(stream))
	}
	return freed, wasLive
}

func readEvents(t *table, b *builder) error {
	buffers := newLedger[string](b)
	return t.each(func(r row) error {
		if strings.EqualFold(r[logAction], "refused") {
			return readFailure(t, b, r)
		}
		if err := t.require(r, logAction, logBuffer, logStream); err != nil {
			return err
		}
		isFree := strings.EqualFold(r[logAction], "free")
		if !isFree && !strings.EqualFold(r[logAction], "alloc") {
			return fmt.Errorf("unknown op %s; use alloc, free or refused", quote(r[logAction]))
		}
		if isFree && r[logSize] == "" {
			r[logSize] = "0" // a free need not repeat the size
		}
		size, err := t.size(r[logSize])
		if err != nil {
			return cmp.Or(t.require(r, logSize), err)
		}
		if !isFree {
			return buffers.alloc(r[logBuffer], r[logStream], size, r[logBuffer], t.line)
		}
		freed, wasLive := buffers.free(r[logBuffer], r[logStream])
		if !wasLive {
			return fmt.Errorf("%s is freed but is not live; its alloc is missing or it is freed twice",
				quote(r[logBuffer]))
		}
		if size != 0 && size != freed.size {
			return fmt.Errorf("%s is freed with size %d, but line %d allocated %d; make the two agree",
				quote(r[logBuffer]), size, freed.line, freed.size)
		}
		return nil
	})
}

func readRMM(t *table, b *builder) error {
	buffers := newLedger[uint64](b)
	return t.each(func(r row) error {
		action := strings.ToLower(r[logAction])
		if action == "allocate failure" {
			b.Skipped++
			return readFailure(t, b, r)
		}
		if err := t.require(r, logAction, logBuffer, logSize, logStream); err != nil {
			return err
		}
		pointer, err := address("pointer", r[logBuffer])
		if err != nil {
			return err
		}
		stream, err := address("stream", r[logStream])
		if err != nil {
			return err
		}
		size, err := t.size(r[logSize])
		switch {
		case err != nil:
			return err
		case action == "free":
			// Logging can start after the allocation.
			if _, wasLive := buffers.free(pointer, stream); !wasLive {
				b.Skipped++
			}
			return nil
		case action != "allocate":
			return fmt.Errorf("unknown action %s; use allocate, free or allocate failure", quote(r[logAction]))
		case pointer == 0 && size == 0:
			b.Skipped++ // every empty allocation has the same null address, so they cannot be told apart
			return nil
		}
		return buffers.alloc(pointer, stream, size, r[logBuffer], t.line)
	})
}

func readFailure(t *table, b *builder, r row) error {
	size, err := t.size(r[logSize])
	if _, unsignedErr := strconv.ParseUint(r[logSize], 10, 64); err != nil && unsignedErr == nil {
		size, err = math.MaxInt64, nil
	}
	b.Failures = append(b.Failures, Failure{Line: t.line, After: len(b.Events), Size: size, Live: b.live})
	return cmp.Or(t.require(r, logSize), err)
}
