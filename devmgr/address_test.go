package devmgr_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

func addressFor[T any](l *lab, b devmgr.Buffer[T]) uintptr {
	address, err := b.Address()
	l.ok(err)
	return address
}

func TestAnAddressNamesItsBufferWithoutWaiting(t *testing.T) {
	eachLab(t, func(l *lab) {
		allocator := allocate[uint32]
		if l.d.Info().Backend == config.BackendOpenCL {
			refusal(l, errorOf(allocate[uint32](l, l.q, 8).Address()), devmgr.ErrInvalid, "no addresses")
			allocator = allocatePinned[uint32]
		}
		b := allocator(l, l.q, 8)
		release := l.block(l.q)
		l.ok(devmgr.Fill(l.q, b, 1))
		start := addressFor(l, b)
		inside, err := devmgr.BufferAt[uint32](l.d, start+8, 3)
		l.ok(err, devmgr.Fill(l.q, inside, 2))
		release()
		assert.Equal(l, b.Slice(2, 5), inside)
		assert.Equal(l, []uint32{1, 1, 2, 2, 2, 1, 1, 1}, contents(l, l.q, b))

		refusal(l, errorOf(devmgr.BufferAt[uint32](l.d, start+8, 7)), devmgr.ErrInvalid, "only 24 more")
		refusal(l, errorOf(devmgr.BufferAt[uint32](l.d, start+2, 1)), devmgr.ErrInvalid, "not aligned")
		refusal(l, errorOf(devmgr.BufferAt[uint32](l.d, start+32, 1)), devmgr.ErrInvalid, "in no buffer")
		refusal(l, errorOf(devmgr.BufferAt[uint32](l.d, start, -1)), devmgr.ErrInvalid)
		tail, err := devmgr.BufferAt[uint32](l.d, start+32, 0)
		l.ok(err)
		assert.Equal(l, b.Slice(8, 8), tail)
		null, err := devmgr.BufferAt[uint32](l.d, 0, 8)
		l.ok(err, b.Free())
		assert.Zero(l, null)
		refusal(l, errorOf(devmgr.BufferAt[uint32](l.d, start, 1)), devmgr.ErrFreed)
		refusal(l, errorOf(b.Address()), devmgr.ErrFreed)
	})
}

func TestAddressesFindTheirBuffersAsMemoryIsReused(t *testing.T) {
	labsOn(t, everyTarget[:1], func(l *lab) {
		random := rand.New(rand.NewPCG(1, 2))
		var buffers [16]devmgr.Buffer[byte]
		var starts [len(buffers)]uintptr
		for range 2000 {
			i, size := random.IntN(len(buffers)), 512*(1+random.IntN(6))
			l.ok(buffers[i].Free())
			b, err := devmgr.Alloc[byte](l.q, size)
			l.ok(err)
			cut := 1 + random.IntN(size-1)
			addressFor(l, b.Slice(cut, size))
			buffers[i], starts[i] = b, addressFor(l, b.Slice(0, cut+random.IntN(2)))
			for j, b := range buffers {
				found, err := devmgr.BufferAt[byte](l.d, starts[j], b.Len())
				l.ok(err)
				assert.True(l, found == b.Slice(0, b.Len()))
			}
		}
		for _, b := range buffers {
			l.ok(b.Free())
		}
	})
}

func TestAnImportTakesNoAddressFromALiveBuffer(t *testing.T) {
	onCUDA(t, func(l countedLab) {
		b := allocate[uint32](l.lab, l.q, 1000)
		start := addressFor(l.lab, b)
		piece, err := devmgr.Import[uint32](l.d, start+400, 10, nil)
		l.ok(err)
		refusal(l, errorOf(piece.Address()), devmgr.ErrInvalid, "can name only one")
		found, err := devmgr.BufferAt[uint32](l.d, start, 1000)
		l.ok(err, piece.Free())
		assert.True(l, found == b.Slice(0, 1000))
	})
}

func TestOurCommandsTakeANativeBuffer(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		native, err := devmgr.AllocNative(l.q, 16)
		l.ok(err)
		words, out := devmgr.Cast[uint32](native.Buffer()), allocate[uint32](l, l.q, 4)
		double := l.kernelFrom(l.d, devmgr.Source{OpenCL: `kernel void twice(global uint *x) { x[get_global_id(0)] *= 2; }`}, "twice")
		l.ok(devmgr.Fill(l.q, words, 21), l.side.Launch(double, devmgr.Range(4), native), devmgr.Copy(l.q, out, words))
		refusal(l, native.Buffer().Free(), devmgr.ErrInvalid, "view")
		l.ok(native.Free())
		assert.Equal(l, []uint32{42, 42, 42, 42}, contents(l, l.q, out))
	})
}
