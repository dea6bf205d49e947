package engine

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

const (
	policyDefault   = 0
	policyPreferred = 1
	maxNodes        = 1024
)

// NUMANode is the node nearest a PCI device, or -1.
func NUMANode(pci string) int {
	text, err := os.ReadFile("/sys/bus/pci/devices/" + pci + "/numa_node")
	if err != nil {
		return -1
	}
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || node >= maxNodes {
		return -1
	}
	return node
}

// onNode runs allocate with a preference for the node's memory. It is only a preference: a policy that the user set,
// as with numactl, stands, and a sandbox may refuse the call.
func onNode(node int, allocate func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if node >= 0 && memoryPolicy() == policyDefault {
		var nodes [maxNodes / 64]uint64
		nodes[node/64] = 1 << (node % 64)
		_, _, failure := syscall.Syscall(syscall.SYS_SET_MEMPOLICY, policyPreferred,
			uintptr(unsafe.Pointer(&nodes)), maxNodes+1)
		if failure == 0 {
			defer func() { _, _, _ = syscall.Syscall(syscall.SYS_SET_MEMPOLICY, policyDefault, 0, 0) }()
		}
	}
	allocate()
}

// memoryPolicy is the calling thread's, or -1 if the system does not tell.
func memoryPolicy() int32 {
	policy := int32(-1)
	_, _, _ = syscall.Syscall6(syscall.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0, 0, 0, 0)
	return policy
}
