package devmgr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/driver"
)

// Route is how a copy travels between the memories of two devices.
type Route string

// The routes.
const (
	RouteLocal  Route = "local"  // within one physical device
	RoutePeer   Route = "peer"   // straight from one to the other
	RouteStaged Route = "staged" // through pinned host memory, in a pipeline
)

const probeBytes = 64 << 10

// Route tells how copies travel between this device's memory and another's, in either direction. The first time that
// it or a copy asks about two devices that claim peer access, it blocks while a test pattern is sent each way. If
// copy.route demands peer copies and they do not work, it returns an error.
func (d *Device) Route(other *Device) (Route, error) {
	if other == nil || other.manager != d.manager {
		return "", d.wrap("Route", invalid("the other device is nil or belongs to another manager"))
	}
	if d.manager.calls.refused.Load() {
		return "", d.wrap("Route", ErrClosed)
	}
	route, err := d.manager.routes.between(d, other)
	return route, d.wrap("Route", err)
}

// routes remembers which pairs of physical devices have peer access that works.
type routes struct {
	obstacles sync.Map // for a pair of contexts: why peer copies are not used, or ""

	// mu guards grants, and is held while a pair is tried. It is taken before any service's lock.
	mu     sync.Mutex
	grants []grant
}

// grant is a peer's access to the memory of an owner.
type grant struct{ owner, peer *Device }

func (r *routes) between(a, b *Device) (Route, error) {
	asked := a.manager.cfg.Copy.Route
	switch {
	case a != b && asked == config.RouteStaged:
		return RouteStaged, nil
	case a.driver.SharesMemory(b.driver):
		return RouteLocal, nil
	}
	obstacle, err := r.obstacle(a, b)
	switch {
	case err != nil:
		return "", fmt.Errorf("trying peer access to %s: %w", b, err)
	case obstacle == "":
		return RoutePeer, nil
	case asked == config.RoutePeer:
		return "", invalid(fmt.Sprintf("copy.route is peer, but between %s and %s %s; use auto or staged", a, b, obstacle))
	}
	return RouteStaged, nil
}

func (r *routes) obstacle(a, b *Device) (string, error) {
	pair := [2]driver.Key{a.driver.Key(), b.driver.Key()}
	if known, ok := r.obstacles.Load(pair); ok {
		return known.(string), nil
	}
	if err := a.manager.calls.enter(); err != nil {
		return "", err
	}
	defer a.manager.calls.leave()
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, ok := r.obstacles.Load(pair); ok {
		return known.(string), nil
	}
	before := len(r.grants)
	obstacle, err := r.try(a, b)
	if obstacle != "" || err != nil {
		err = errors.Join(err, r.revoke(before))
	}
	if errors.Is(err, ErrOutOfMemory) || errors.Is(err, ErrSealed) {
		a.manager.warn(fmt.Sprintf("no room to test peer copies between %s and %s, so they are staged until there is", a, b))
		return "there is no room in the pools for a test pattern", nil
	}
	if err == nil {
		r.obstacles.Store(pair, obstacle)
		r.obstacles.Store([2]driver.Key{pair[1], pair[0]}, obstacle)
	}
	return obstacle, err
}

func (r *routes) try(a, b *Device) (obstacle string, err error) {
	if !a.driver.SharesEvents(b.driver) {
		return "the drivers have no peer access", nil
	}
	ways := []grant{{a, b}, {b, a}}
	for _, g := range ways {
		if shared, err := g.owner.driver.Share(g.peer.driver); !shared {
			return "the driver has no peer access", err
		}
		r.grants = append(r.grants, g)
	}
	for _, g := range ways {
		if works, err := g.probe(); err != nil {
			return "", err
		} else if !works {
			a.manager.warn(fmt.Sprintf("peer copies between %s and %s report success and lose data, as they do behind "+
				"an IOMMU; they are not used", a, b))
			return "a test pattern did not arrive", nil
		}
	}
	return "", nil
}

// probe has the peer write a pattern to the owner's memory and read another, and looks at each from the other side.
func (g grant) probe() (works bool, err error) {
	err = g.owner.service.lend(func(far *runner) error {
		return g.peer.service.lend(func(near *runner) error {
			there, thereErr := far.reserve(probeBytes, false)
			here, hereErr := near.reserve(probeBytes, false)
			defer release(there, here)
			if err := errors.Join(thereErr, hereErr); err != nil {
				return err
			}
			if works, err = arrives(near, far, there, near, here); err == nil && works {
				works, err = arrives(near, near, here, far, there)
			}
			return err
		})
	})
	return works, err
}

// arrives reports whether a fresh pattern that is put in src, and copied by mover, can be read from dst.
func arrives(mover, reader *runner, dst rawBuffer, writer *runner, src rawBuffer) (bool, error) {
	sent, got := make([]byte, probeBytes), make([]byte, probeBytes)
	for i := range sent {
		sent[i] = byte(rand.Uint32())
	}
	if err := writer.transferWhenIdle(context.Background(), opWrite, operand{rawBuffer: src}, sent); err != nil {
		return false, err
	}
	// Drivers move rows by other means than a single run, so half goes one way and half, in two strides, the other.
	const half, row = probeBytes / 2, 256
	pitch := backend.Pitch{Row: 2 * row, Plane: half}
	rows := backend.Box{Width: row, Rows: half / pitch.Row, Planes: 1, Dst: pitch, Src: pitch}
	if err := errors.Join(
		mover.submit(copyCommand(dst, src, backend.Linear(half))),
		mover.submit(copyCommand(dst.part(half, 0), src.part(half, 0), rows)),
		mover.submit(copyCommand(dst.part(half+row, 0), src.part(half+row, 0), rows)),
	); err != nil {
		return false, err
	}
	if err := mover.sync(context.Background()); err != nil {
		return false, err
	}
	err := reader.transferWhenIdle(context.Background(), opRead, operand{rawBuffer: dst}, got)
	return bytes.Equal(sent, got), err
}

// revoke takes back all but the first keep grants.
func (r *routes) revoke(keep int) (err error) {
	for _, g := range slices.Backward(r.grants[keep:]) {
		err = errors.Join(err, g.owner.driver.Unshare(g.peer.driver))
	}
	r.grants = r.grants[:keep]
	return err
}

func (r *routes) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.revoke(0)
}
