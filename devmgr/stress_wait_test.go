package devmgr_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// flood runs so far ahead of a slow kernel that its launches are held back, while the other workers wait for that
// queue, reuse its memory and give up on it. PoCL holds nobody back.
func (w *stressWorker) flood() (err error) {
	if w.IntN(8) != 0 {
		return nil
	}
	b, launches := w.pick(), 100
	if info := b.device.Info(); info.GPU {
		launches = 1200
	} else if info.Backend == config.BackendHost {
		launches = 4300
	}
	q := w.on(b.device, b)
	for rounds := uint32(3_000_000); launches > 0 && err == nil; launches, rounds = launches-1, 0 {
		err = q.Launch(b.device.stall, devmgr.Range(1), devmgr.Buffer[uint32]{}, rounds)
	}
	return err
}

// hurry makes a call with a deadline that it may or may not meet.
func (w *stressWorker) hurry() (err error) {
	b := w.pick()
	q := w.on(b.device, b)
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(w.IntN(1<<w.IntN(22))))
	defer cancel()
	host := make([]uint32, b.Len())
	switch w.IntN(4) {
	case 0:
		err = q.Sync(ctx)
	case 1:
		if b.pinned {
			_, err = b.Host(ctx)
		}
	case 2:
		if err = devmgr.DownloadContext(ctx, q, host, b.Buffer); err == nil && !slices.Equal(host, b.want) {
			return fmt.Errorf("%w: in a download with a deadline", errWrongByte)
		}
	default:
		for i, first := 0, w.Uint32(); i < len(host); i++ {
			host[i] = first + uint32(i)
		}
		copy(b.want, host)
		if err = devmgr.UploadContext(ctx, q, b.Buffer, host); errors.Is(err, context.DeadlineExceeded) {
			// No piece of the upload may land after this.
			err = w.fillPart(b, 0, b.Len())
		}
	}
	clear(host) // the race detector sees a transfer that still uses it
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}
