package devmgr

import (
	"sync"

	"github.com/gpuyard/gpuyard/internal/private"
)

// The hooks are documented where they are declared.
func init() {
	private.Devmgr = private.Hooks[Manager, Device, Queue, Kernel, Graph, Buffer[byte]]{
		Manager: func(d *Device) *Manager { return d.manager },
		Memo:    func(d *Device) *sync.Map { return &d.memo },
		Alias: func(k *Kernel, name string) *Kernel {
			return &Kernel{
				device: k.device, built: k.built, name: name, native: k.native, info: k.info, signature: k.signature,
				wholeContext: true,
			}
		},
		CheckQueue: (*Queue).usable,
		CheckArgument: func(d *Device, b Buffer[byte]) error {
			if err := b.checkLive(d.manager); err != nil {
				return err
			}
			return d.checkArgument(b.rawBuffer)
		},
		Overlap: func(a, b Buffer[byte]) bool {
			return a.handle == b.handle && a.access(false).Extent.Overlaps(b.access(false).Extent)
		},
		Fail: func(q *Queue, cause error) { _ = q.sink.fail(cause) }, // the caller reports the cause
		Side: (*Queue).side,
		Capture: func(queues []*Queue, record func([]*Queue) error) (*Graph, error) {
			g, err := captureQueues(queues, true, record)
			return g, wrap("Capture", err)
		},
		Replay: replayGroup,
	}
}

func (q *Queue) side() (*Queue, error) {
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.leave()
	side, err := q.lanes.sideQueue()
	if c := q.capturing(); c != nil && err == nil {
		side = c.standIn(side)
	}
	return side, q.wrap("NewQueue", err)
}

// judge is the device that checks a kernel's argument: the kernel's own, unless the kernel may use the
// buffers of the whole context and this is one of those.
func (k *Kernel) judge(w rawBuffer) *Device {
	if k.wholeContext && !w.handle.IsZero() && w.device().driver.SharesMemory(k.device.driver) {
		return w.device()
	}
	return k.device
}
