package backendtest

import (
	"cmp"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
)

var peerPromises = []promise{
	{name: "EventsAndPinnedMemoryCrossContexts", check: eventsAndPinnedMemoryCross, lacks: func(s *subject) string {
		return cmp.Or(lacksUnity(s), lacksPeer(s))
	}},
	{name: "SharedMemoryCanBeCopiedByThePeer", check: sharedMemoryCanBeCopied, lacks: lacksPeer},
}

// peer opens the next device.
func (r *rig) peer() (backend.Context, int) {
	ordinal := (r.info.Ordinal + 1) % len(r.driver.Devices())
	ctx, err := r.driver.Open(ordinal)
	r.ok(err)
	r.later(ctx.Close)
	return ctx, ordinal
}

func eventsAndPinnedMemoryCross(r *rig) {
	const size = 4096
	peer, _ := r.peer()
	here, there, sent, received := r.queue(), r.queueOf(peer, 0), r.event(), r.eventOf(peer)
	src, stage, dst := r.holding(here, noise(1, size)), r.pinned(size), r.memory(peer, peer.Alloc, size)
	g := r.shut(here)
	r.ok(here.Copy(stage, src, backend.Linear(size)))
	r.ok(here.Record(sent))
	r.ok(there.Wait(sent))
	r.ok(there.Copy(dst, stage, backend.Linear(size)))
	r.ok(there.Record(received))
	r.heldBy(g, func() bool {
		done, err := peer.Poll(received)
		r.ok(err)
		return done
	})
	g.open()
	r.expect(there, dst, noise(1, size))
}

func sharedMemoryCanBeCopied(r *rig) {
	const size = 4096
	peer, ordinal := r.peer()
	here := r.queue()
	// Each kind of memory is made both before and after it is shared.
	var own []backend.Ref
	grow := func() {
		own = append(own, r.device(size))
		if page := r.info.PageSize; page > 0 {
			span := r.reserved(page)
			r.ok(r.ctx.Map(span.Memory, 0, page))
			r.later(func() error { return r.ctx.Unmap(span.Memory, 0, page) })
			own = append(own, window(span, 0, size))
		}
	}
	grow()
	shared, err := r.ctx.Share(ordinal)
	r.ok(err)
	again, err := r.ctx.Share(ordinal)
	r.ok(err)
	assert.Equal(r, shared, again)
	if !shared {
		r.note("the driver cannot share memory between these devices")
		return
	}
	grow()

	there, theirs := r.queueOf(peer, 0), r.memory(peer, peer.Alloc, size)
	for i, ours := range own {
		r.ok(here.Write(ours, noise(byte(i), size)))
		r.ok(here.Finish())
		r.ok(there.Copy(theirs, ours, backend.Linear(size)))
		r.expect(there, theirs, noise(byte(i), size))

		r.ok(there.Write(theirs, noise(byte(i+100), size)))
		r.ok(there.Copy(ours, theirs, backend.Linear(size)))
		r.ok(there.Finish())
		r.expect(here, ours, noise(byte(i+100), size))
	}
	r.ok(r.ctx.Unshare(ordinal))
	r.expect(here, own[0], noise(100, size))
}
