package engine

import (
	"encoding/binary"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
)

// A step often ends by reading back a number or two. The driver tells of such a copy some microseconds after its bytes
// have arrived, so the host watches for the bytes themselves: it fills the destination with a marker, and a byte that
// differs from the marker has been written. If a byte of the result equals the marker, the usual wait takes over.
const (
	mostWatched = 64 // bytes
	watchFor    = 200 * time.Microsecond
	eachByte    = 0x01010101
)

// markers gives each read another marker, so that no result is slow every time.
var markers atomic.Uint32

func (t *transfer) isWatchable() bool {
	d, size := t.queue.device, len(t.host)
	return t.op == opRead && size <= mostWatched && size%4 == 0 && d.Plan.Info.CopiesAreVisible &&
		d.Manager.Config.Wait != config.WaitSleep && !t.queue.Stream().Timeline().On()
}

// readBack is a download of a few bytes through a chunk, which it frees.
func (t *transfer) readBack(chunk View) error {
	defer release(chunk)
	memory, err := chunk.HostBytes(t.ctx, "")
	if err != nil {
		return err
	}
	marker := (0x90 + markers.Add(1)%0x20) * eachByte // these are rare in exponents and in small integers
	for at := 0; at < len(memory); at += 4 {
		binary.NativeEndian.PutUint32(memory[at:], marker)
	}
	r := t.queue.runner
	c := copyCommand(Operand{View: chunk, staging: true}, t.buffer, backend.Linear(chunk.size))
	defer c.recycle()
	c.ctx = t.ctx
	if err := r.begin(c); err != nil {
		return err
	}
	seq := r.stream.Latest().Seq + 1
	if err = r.stream.SubmitHeld(); err == nil {
		err = r.issue(c)
	}
	commands := r.stream.Native().Commands()
	if err = r.stream.EndMarked(err); err != nil {
		return err
	}
	if allArrive(memory, marker) {
		r.stream.NoteComplete(seq, commands)
	}
	if err := r.stream.Await(t.ctx, seq); err != nil {
		return err
	}
	return t.touch(t.host, memory)
}

// allArrive waits a short time for the marker to be overwritten, and reports whether every byte differs from it.
func allArrive(memory []byte, marker uint32) bool {
	words := unsafe.Slice((*uint32)(unsafe.Pointer(&memory[0])), len(memory)/4)
	for start := backend.Now(); backend.Now()-start < watchFor; {
		untouched, different := 0, 0
		for i := range words {
			switch changes := atomic.LoadUint32(&words[i]) ^ marker; {
			case changes == 0:
				untouched++
			case !hasZeroByte(changes):
				different++
			}
		}
		if untouched == 0 {
			return different == len(words)
		}
	}
	return false
}

func hasZeroByte(x uint32) bool { return (x-eachByte)&^x&(0x80*eachByte) != 0 }
