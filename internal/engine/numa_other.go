//go:build !linux

package engine

func NUMANode(string) int { return -1 }

func onNode(_ int, allocate func()) { allocate() }
