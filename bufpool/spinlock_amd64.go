//go:build !race

package bufpool

// storeRelease stores a word after all that came before it. The processor keeps stores in order, and the compiler
// moves nothing across a call to assembly.
//
//go:noescape
func storeRelease(word *uint32, value uint32)

// pause spins for a moment, without touching memory.
func pause()
