//go:build cgo && linux

package cuda

import (
	"cmp"

	"github.com/gpuyard/gpuyard/backend"
)

// CurrentContext asks the driver which context is current on this thread, which the caller has locked.
func CurrentContext(open backend.Context) (uintptr, error) {
	current, err := open.(*context).lend()
	return current, cmp.Or(err, restore(current))
}

// CopyAsPeers makes a copy within one device with the calls that are meant for two.
func CopyAsPeers(on backend.Queue, dst, src backend.Ref, box backend.Box) error {
	q, to, from := on.(*queue), side(dst, box.Dst), side(src, box.Src)
	var toErr, fromErr error
	to.context, toErr = q.context.owner(to.address)
	from.context, fromErr = q.context.owner(from.address)
	return cmp.Or(toErr, fromErr, q.copy(to, from, box))
}
