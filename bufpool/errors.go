package bufpool

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/internal/errclass"
)

// The errors that callers act on.
var (
	ErrOutOfMemory = errors.New("out of memory")
	ErrFreed       = errors.New("the buffer has been freed")
	ErrClosed      = errclass.ErrClosed
	ErrSealed      = errors.New("the pool is sealed and would have to grow")
)

// OutOfMemoryError is a request that the pool could not serve by any means. It matches ErrOutOfMemory.
type OutOfMemoryError struct {
	Requested int64
	Stats     Stats
	Refusal   error // the source's, or nil if the limit was in the way
}

func (e *OutOfMemoryError) Error() string {
	return fmt.Sprintf("bufpool: out of memory: requested %s with %s live under a limit of %s",
		FormatBytes(e.Requested), FormatBytes(e.Stats.Live), FormatBytes(e.Stats.Limit))
}

// Unwrap gives ErrOutOfMemory.
func (e *OutOfMemoryError) Unwrap() error { return ErrOutOfMemory }

func (p *Pool) outOfMemory(size int64, refusal error) error {
	return &OutOfMemoryError{Requested: size, Stats: p.Stats(), Refusal: refusal}
}

// FormatBytes spells a size for people, such as "1.5 GiB".
func FormatBytes(bytes int64) string {
	value, unit := float64(bytes), -1
	for ; (value >= 1024 || value <= -1024) && unit < 5; unit++ {
		value /= 1024
	}
	if unit < 0 {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.4g %ciB", value, "KMGTPE"[unit])
}
