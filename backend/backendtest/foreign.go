package backendtest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

// The suite plays the other library itself, with the handles that Do and Expose lend.
var foreignPromises = []promise{
	{name: "AnAdoptedQueueIsInOrderWithItsOwnersWork", check: adoptedQueueIsInOrder, lacks: lacksHandles},
	{name: "DetachWaitsEvenIfTheOwnerHasDestroyedTheQueue", check: detachWaits, lacks: lacksHandles},
	{name: "ImportedMemoryIsTheOwnersBytes", check: importedMemoryIsTheOwners, lacks: lacksHandles},
	{name: "WhatIsNoHandleIsRefused", check: func(r *rig) {
		rubbish := r.pinned(4096)
		clear(rubbish.Bytes(rubbish.Size))
		r.refusesHandles(uintptr(rubbish.Memory.Pointer), uintptr(rubbish.Memory.Pointer))
	}},
	{name: "AnotherContextsHandlesAreRefused", lacks: lacksPeer, check: func(r *rig) {
		peer, _ := r.peer()
		r.refusesHandles(r.handleOf(r.queueOf(peer, 0)), r.memory(peer, peer.Alloc, 4).Memory.Handle)
	}},
	{name: "WithoutHandlesEvenItsOwnAreRefused", lacks: has(lacksHandles), check: func(r *rig) {
		q := r.queue()
		r.refusesHandles(r.handleOf(q), r.device(4).Memory.Handle)
		assert.ErrorIs(r, q.Detach(), backend.ErrRefused)
	}},
}

func (r *rig) handleOf(q backend.Queue) (handle uintptr) {
	r.ok(q.Do(func(n backend.Native) error {
		handle = n.Queue
		return nil
	}))
	return handle
}

func (r *rig) adopted(owner backend.Queue) backend.Queue {
	q, err := r.ctx.AdoptQueue(r.handleOf(owner))
	r.ok(err)
	return q
}

func (r *rig) refusesHandles(queue, memory uintptr) {
	_, err := r.ctx.AdoptQueue(queue)
	assert.ErrorIs(r, err, backend.ErrRefused)
	_, _, err = r.ctx.Import(memory, 4)
	assert.ErrorIs(r, err, backend.ErrRefused)
}

func adoptedQueueIsInOrder(r *rig) {
	owner, e := r.queue(), r.event()
	data, q := r.holding(owner, words(0)), r.adopted(owner)
	assert.Equal(r, r.handleOf(owner), r.handleOf(q))
	r.ok(owner.Launch(r.slow()))
	r.ok(owner.Fill(data, 4, words(1)))
	r.ok(q.Launch(Add(r.kernel("add"), data, data, 2)))
	r.ok(owner.Launch(Add(r.kernel("add"), data, data, 4)))
	r.ok(q.Record(e))
	r.ok(r.ctx.Await(e))
	r.expect(r.queue(), data, words(7))

	r.ok(q.Finish())
	r.ok(q.Close())
	r.expect(owner, data, words(7)) // which shows that Close left the queue to its owner
}

func detachWaits(r *rig) {
	owner, err := r.ctx.NewQueue(0)
	r.ok(err)
	q, slow := r.adopted(owner), r.slow()
	r.ok(q.Launch(slow))
	r.ok(q.Record(r.event()))
	r.ok(owner.Close())
	r.ok(q.Detach())
	r.expect(r.queue(), slow.Args[0].Ref, words(churned(slowRounds)))
	r.ok(q.Finish())
	r.ok(q.Close())
}

func importedMemoryIsTheOwners(r *rig) {
	q, unit := r.queue(), r.info.Alignment
	want := noise(1, 2*unit)
	owned := r.holding(q, want)
	lent := window(owned, unit, unit)
	if r.info.WholeHandles {
		lent = owned
	}
	handle, done, err := r.ctx.Expose(lent)
	r.ok(err)
	defer done()
	_, _, err = r.ctx.Import(handle, 64<<20)
	require.ErrorIs(r, err, backend.ErrRefused, "more bytes than there are")

	imported, release, err := r.ctx.Import(handle, unit)
	r.ok(err)
	r.expect(q, imported, want[lent.Base:][:imported.Size])
	r.ok(q.Write(imported, noise(2, unit)))
	release()
	copy(want[lent.Base:], noise(2, unit))
	r.expect(q, owned, want)
}
