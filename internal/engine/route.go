package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Route is how a copy travels between the memories of two devices. Package devmgr documents the values.
type Route string

// The routes.
const (
	RouteLocal  Route = "local"
	RoutePeer   Route = "peer"
	RouteStaged Route = "staged"
)

const probeBytes = 64 << 10

// routes remembers which pairs of physical devices have peer access that works.
type routes struct {
	obstacles sync.Map // for a pair of contexts: the error that says why peer copies are not used, or nil

	// mu is held while a pair is tried. It is taken before any service's lock.
	mu sync.Mutex
}

// grant is a peer's access to the memory of an owner.
type grant struct{ owner, peer *Device }

// IsLocalTo reports whether the route to another device is RouteLocal. It never blocks.
func (d *Device) IsLocalTo(other *Device) bool {
	return d == other || d.Driver.SharesMemory(other.Driver) && d.Manager.Config.Copy.Route != config.RouteStaged
}

// RouteTo gives the route to a device of the same manager. It blocks to try their peer access if nobody has yet.
func (d *Device) RouteTo(other *Device) (Route, error) { return d.Manager.routes.between(d, other) }

func (r *routes) between(a, b *Device) (Route, error) {
	asked := a.Manager.Config.Copy.Route
	switch {
	case a.IsLocalTo(b):
		return RouteLocal, nil
	case asked == config.RouteStaged:
		return RouteStaged, nil
	}
	known, tried := r.obstacles.Load(pairOf(a, b))
	obstacle, _ := known.(error)
	if !tried {
		if err := a.Manager.Calls.Enter(); err != nil {
			return "", err
		}
		defer a.Manager.Calls.Leave()
		obstacle = r.findObstacle(a, b)
	}
	switch {
	case obstacle == nil:
		return RoutePeer, nil
	case asked == config.RoutePeer:
		return "", fmt.Errorf("copy.route is peer, but between %s and %s %w; use auto or staged", a, b, obstacle)
	}
	return RouteStaged, nil
}

func pairOf(a, b *Device) [2]driver.Key { return [2]driver.Key{a.Driver.Key(), b.Driver.Key()} }

// findObstacle tries a pair, and returns why it cannot use peer copies, or nil.
func (r *routes) findObstacle(a, b *Device) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, tried := r.obstacles.Load(pairOf(a, b)); tried {
		obstacle, _ := known.(error)
		return obstacle
	}
	obstacle := r.try(a, b)
	full := errors.Is(obstacle, bufpool.ErrOutOfMemory) || errors.Is(obstacle, bufpool.ErrSealed)
	if errors.Is(obstacle, errPatternLost) {
		if err := errors.Join(a.Driver.Unshare(b.Driver), b.Driver.Unshare(a.Driver)); err != nil {
			a.Manager.Warn(fmt.Sprintf("ending peer access between %s and %s: %v", a, b, err))
		}
	}
	switch {
	case full:
		// This is not remembered, so the next copy tries again.
		a.Manager.Warn(fmt.Sprintf("no room to test peer copies between %s and %s, so they are staged until there is",
			a, b))
		return errclass.Invalidf("there is no room in the pools for a test pattern")
	case errors.Is(obstacle, errPatternLost):
		a.Manager.Warn(fmt.Sprintf("peer copies between %s and %s report success and lose data, as they do behind "+
			"an IOMMU; they are not used", a, b))
	case obstacle == nil || errors.Is(obstacle, errNoPeerAccess):
	case a.Manager.Config.Copy.Route == config.RoutePeer:
		return fmt.Errorf("trying them failed: %w", obstacle) // there is no other way, so the next copy tries again
	default:
		a.Manager.Warn(fmt.Sprintf("copies between %s and %s are staged, since trying peer access failed: %v",
			a, b, obstacle))
	}
	r.obstacles.Store(pairOf(a, b), obstacle)
	r.obstacles.Store(pairOf(b, a), obstacle)
	return obstacle
}

var (
	errNoPeerAccess = errclass.Invalidf("the driver has no peer access")
	errPatternLost  = errclass.Invalidf("a test pattern did not arrive")
)

// try shares each device's memory with the other, and sends patterns both ways.
func (r *routes) try(a, b *Device) error {
	if !a.Driver.SharesEvents(b.Driver) {
		return errNoPeerAccess
	}
	ways := []grant{{a, b}, {b, a}}
	for _, g := range ways {
		if shared, err := g.owner.Driver.Share(g.peer.Driver); !shared {
			return cmp.Or(err, errNoPeerAccess)
		}
	}
	if err := ways[0].probe(); err != nil {
		return err
	}
	return ways[1].probe()
}

// probe has the peer write a pattern to the owner's memory and read another, and looks at each from the other side.
func (g grant) probe() error {
	return g.owner.service.lend(func(far *runner) error {
		return g.peer.service.lend(func(near *runner) error {
			there, thereErr := far.reserve(probeBytes, false)
			here, hereErr := near.reserve(probeBytes, false)
			defer release(there, here)
			if err := errors.Join(thereErr, hereErr); err != nil {
				return err
			}
			if err := sendPattern(near, far, there, near, here); err != nil {
				return err
			}
			return sendPattern(near, near, here, far, there)
		})
	})
}

// sendPattern checks that a fresh pattern that is put in src, and copied by mover, can be read from dst.
func sendPattern(mover, reader *runner, dst View, writer *runner, src View) error {
	sent, got := make([]byte, probeBytes), make([]byte, probeBytes)
	for i := range sent {
		sent[i] = byte(rand.Uint32())
	}
	to, from := Operand{View: dst}, Operand{View: src}
	if err := writer.transferWhenIdle(context.Background(), opWrite, from, sent); err != nil {
		return err
	}
	// Drivers move rows by other means than a single run, so half goes one way and half, in two strides, the other.
	const half, row = probeBytes / 2, 256
	pitch := backend.Pitch{Row: 2 * row, Plane: half}
	rows := backend.Box{Width: row, Rows: half / pitch.Row, Planes: 1, Dst: pitch, Src: pitch}
	if err := errors.Join(
		submitOnce(mover, copyCommand(to, from, backend.Linear(half))),
		submitOnce(mover, copyCommand(to.part(half, 0), from.part(half, 0), rows)),
		submitOnce(mover, copyCommand(to.part(half+row, 0), from.part(half+row, 0), rows)),
		// Even after a refusal, since access must not be revoked under a copy.
		mover.sync(context.Background()),
	); err != nil {
		return err
	}
	err := reader.transferWhenIdle(context.Background(), opRead, to, got)
	if err == nil && !bytes.Equal(sent, got) {
		return errPatternLost
	}
	return err
}
