//go:build cgo && linux

package cuda

/*
#include "call.h"

static result enable_peer(uintptr_t user, CUdevice user_device, uintptr_t owner, CUdevice owner_device) {
	ENTER(user);
	int can = 0;
	if (TRY(cuDeviceCanAccessPeer, &can, user_device, owner_device) && !can)
		note(&r, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "cuDeviceCanAccessPeer");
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
)

// peerAccess says who enabled access between two contexts. What another library enabled stays enabled.
type peerAccess struct{ ours bool }

func (c *context) Share(ordinal int) (bool, error) {
	const doing = "sharing memory"
	peer, err := c.driver.device(doing, ordinal)
	if err != nil || peer == c.device {
		return err == nil, err
	}
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	r, open := peer.whileOpen(func(user C.uintptr_t) C.result {
		return C.enable_peer(user, peer.handle, c.handle, c.device.handle)
	})
	if !open {
		return false, refused(doing, fmt.Sprintf("device %d is not open", ordinal))
	}
	switch r.code {
	case 0, C.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
	case C.CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, C.CUDA_ERROR_TOO_MANY_PEERS:
		return false, nil
	default:
		return false, newError(r)
	}

	peer.hasPeers.Store(true)
	before, shared := c.pages.peers[peer]
	c.pages.peers[peer] = peerAccess{ours: before.ours || r.code == 0}
	if shared {
		return true, nil
	}
	if err = c.setAccessLocked(peer.access(C.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)); err != nil {
		_ = c.unshareLocked(peer) // the first error is the cause
	}
	return err == nil, err
}

func (c *context) Unshare(ordinal int) error {
	peer, err := c.driver.device("ending the sharing of memory", ordinal)
	if err != nil {
		return err
	}
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	return c.unshareLocked(peer)
}

func (c *context) unshareLocked(peer *device) error {
	access, shared := c.pages.peers[peer]
	if !shared {
		return nil
	}
	delete(c.pages.peers, peer)
	err := c.setAccessLocked(peer.access(C.CU_MEM_ACCESS_FLAGS_PROT_NONE))
	if !access.ours {
		return err
	}
	// A peer that was closed meanwhile has lost its access already.
	r, _ := peer.whileOpen(func(user C.uintptr_t) C.result { return C.disable_peer(user, c.handle) })
	if r.code == C.CUDA_ERROR_PEER_ACCESS_NOT_ENABLED {
		return err
	}
	return cmp.Or(err, check(r))
}

func (c *context) setAccessLocked(access C.CUmemAccessDesc) error {
	for _, run := range c.pages.runsLocked() {
		if r := C.set_access(c.handle, C.CUdeviceptr(run.start), C.size_t(run.size), access); r.code != 0 {
			return newError(r)
		}
	}
	return nil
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
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.primary, nil
}

// whileOpen calls f with the device's context if it is open, and keeps it open meanwhile.
func (d *device) whileOpen(f func(context C.uintptr_t) C.result) (r C.result, open bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opens == 0 {
		return r, false
	}
	return f(d.primary), true
}
