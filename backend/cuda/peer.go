//go:build cgo && linux

package cuda

/*
#include "call.h"

static result can_access(CUdevice user, CUdevice owner) {
	result r = {0};
	int can = 0;
	(void)TRY(cuDeviceCanAccessPeer, &can, user, owner);
	r.value = can;
	return r;
}

static result enable_peer(uintptr_t user, uintptr_t owner) {
	ENTER(user);
	(void)TRY(cuCtxEnablePeerAccess, (CUcontext)owner, 0);
	return r;
}

static result disable_peer(uintptr_t user, uintptr_t owner) {
	ENTER(user);
	(void)TRY(cuCtxDisablePeerAccess, (CUcontext)owner);
	return r;
}

static result set_access(uintptr_t context, CUdeviceptr start, size_t size, CUmemAccessDesc access) {
	ENTER(context);
	(void)TRY(cuMemSetAccess, start, size, &access, 1);
	return r;
}
*/
import "C"

import (
	"cmp"
	"fmt"
	"slices"
)

// A device reaches another's plain allocations once access between their contexts is enabled, which any library does
// before it relies on that. Mapped pages are apart from this: only their owner can open them to a peer. So every two
// open devices that can be peers get each other's pages at once, and pool memory behaves as cudaMalloc's does.
//
// Access between the contexts is left until Share. It concerns all the process's memory, and a program that enables it
// for itself would get an error if it were enabled already.

// admit makes a context one of the open ones. A pair that the driver refuses stays closed, and Share tells why.
func (d *driver) admit(c *context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, other := range d.open {
		if other.device != c.device {
			_, _ = other.openPagesTo(c.device)
			_, _ = c.openPagesTo(other.device)
		}
	}
	d.open = append(d.open, c)
}

// dismiss undoes admit. The device keeps the pages that it has access to, since another library may still be using it.
func (d *driver) dismiss(c *context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open = slices.DeleteFunc(d.open, func(other *context) bool { return other == c })
	if d.isOpenLocked(c.device) {
		return
	}
	for _, other := range d.open {
		other.pages.changing.Lock()
		delete(other.pages.peers, c.device)
		other.pages.changing.Unlock()
	}
}

func (d *driver) isOpenLocked(dev *device) bool {
	return slices.ContainsFunc(d.open, func(c *context) bool { return c.device == dev })
}

// openPagesTo gives a device the context's pages, present and future. It reports false if the two cannot be peers. The
// caller holds driver.mu, without which the set of peers does not change.
func (c *context) openPagesTo(peer *device) (bool, error) {
	r := C.can_access(peer.handle, c.device.handle)
	if r.value == 0 || c.noPages != nil || c.pages.peers[peer] {
		return r.value != 0, check(r)
	}
	// Without a trial, a refusal would show only later, as the failure of every Map.
	if err := c.tryPages(peer); err != nil {
		return false, err
	}
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	if err := c.setAccess(peer, true, c.pages.runsLocked()...); err != nil {
		return false, err
	}
	c.pages.peers[peer] = true
	return true, nil
}

func (c *context) setAccess(peer *device, allowed bool, runs ...run) error {
	access := peer.access(allowed)
	for _, run := range runs {
		if r := C.set_access(c.handle, C.CUdeviceptr(run.start), C.size_t(run.size), access); r.code != 0 {
			return newError(r)
		}
	}
	return nil
}

func (c *context) Share(ordinal int) (bool, error) {
	const doing = "sharing memory"
	peer, err := c.driver.device(doing, ordinal)
	if err != nil || peer == c.device {
		return err == nil, err
	}
	c.driver.mu.Lock()
	defer c.driver.mu.Unlock()
	if !c.driver.isOpenLocked(peer) {
		return false, refused(doing, fmt.Sprintf("device %d is not open", ordinal))
	}
	if can, err := c.openPagesTo(peer); !can {
		return false, err
	}
	switch r := C.enable_peer(C.uintptr_t(peer.primary.Load()), c.handle); r.code {
	case 0, C.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
		peer.hasPeers.Store(true)
		return true, nil
	case C.CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, C.CUDA_ERROR_TOO_MANY_PEERS:
		return false, nil
	default:
		return false, newError(r)
	}
}

func (c *context) Unshare(ordinal int) error {
	peer, err := c.driver.device("ending the sharing of memory", ordinal)
	c.driver.mu.Lock()
	defer c.driver.mu.Unlock()
	if err != nil || peer == c.device || !c.driver.isOpenLocked(peer) {
		return err
	}
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	if c.pages.peers[peer] {
		delete(c.pages.peers, peer)
		err = c.setAccess(peer, false, c.pages.runsLocked()...)
	}
	r := C.disable_peer(C.uintptr_t(peer.primary.Load()), c.handle)
	if r.code == C.CUDA_ERROR_PEER_ACCESS_NOT_ENABLED {
		return err
	}
	return cmp.Or(err, check(r))
}

// owner is the context of the device whose memory lies at an address.
func (c *context) owner(address C.CUdeviceptr) (C.uintptr_t, error) {
	r := c.askPointer(uintptr(address), C.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
	if err := checkCommand(r); err != nil {
		return 0, err
	}
	d, err := c.driver.device("copying", int(r.value))
	if err != nil {
		return 0, err
	}
	return C.uintptr_t(d.primary.Load()), nil
}
