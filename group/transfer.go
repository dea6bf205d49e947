package group

import (
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/job"
)

// parallelBytes is the size from which the devices' parts are transferred at the same time, over their own links.
const parallelBytes = 1 << 20

const callUpload, callDownload = "group.Upload", "group.Download"

// Upload copies src, which has all the planes and no ghosts, to the array. It blocks as [devmgr.Upload] does, and
// leaves the ghosts alone. In a World each rank reads only its own planes of src.
func Upload[T any](g *Group, dst *Array[T], src []T) error {
	defer g.region(callUpload).End()
	err := dst.checkTransfer(g, src, false)
	if err == nil {
		err = dst.transferOwn(g, dst.ownPlanesOf(src), true)
	}
	if err == nil {
		g.note(callUpload, dst.detail)
	}
	return g.conclude(callUpload, err)
}

// Download copies all the planes of the array, with no ghosts, to dst. It blocks until dst is filled. In a World every
// rank calls it, and one that does not want the array passes an empty dst.
func Download[T any](g *Group, dst []T, src *Array[T]) error {
	defer g.region(callDownload).End()
	err := src.checkTransfer(g, dst, true)
	switch {
	case err != nil:
	case g.world == nil:
		err = src.transferOwn(g, dst, false)
	default:
		err = g.block(job.Call{Name: callDownload, Detail: src.detail}, func(t *job.Turn) error {
			return src.collect(g, t, dst)
		})
		if err == nil {
			// The call has had its place in the order, so another rank's refusal is only passed on.
			return g.conclude(callDownload, g.awaitRefusal())
		}
	}
	return g.concludeCollective(callDownload, err)
}

func (a *Array[T]) checkTransfer(g *Group, host []T, download bool) error {
	if err := a.check(g); err != nil {
		return err
	}
	if err := g.cores[0].CheckRealCommand(); err != nil { // here, since other goroutines may make the transfers
		return err
	}
	declines := download && g.world != nil && len(host) == 0
	if n := a.layout.Planes * a.layout.PlaneLen; len(host) != n && !declines {
		var advice string
		if g.world != nil && !download {
			advice = "; every rank passes the whole array, or else gives devmgr.Upload each Interior(i)"
		}
		return errclass.Invalidf("the slice has %d elements, and the array %d without its ghosts%s",
			len(host), n, advice)
	}
	return nil
}

func (a *Array[T]) ownPlanesOf(whole []T) []T {
	return whole[a.sums.parts[a.first]:a.sums.parts[a.first+len(a.parts)]]
}

// transferOwn moves the planes of this rank's parts, which are all that host has.
func (a *Array[T]) transferOwn(g *Group, host []T, upload bool) (err error) {
	if len(a.parts) > 1 && len(host)*sizeOf[T]() >= parallelBytes {
		return g.atOnce(func(i int) error { return a.transferPart(g, i, host, upload) })
	}
	for i := 0; i < len(a.parts) && err == nil; i++ {
		err = a.transferPart(g, i, host, upload)
	}
	return err
}

func (a *Array[T]) transferPart(g *Group, i int, host []T, upload bool) error {
	starts := a.sums.parts[a.first:]
	host = host[starts[i]-starts[0] : starts[i+1]-starts[0]]
	if upload {
		return devmgr.Upload(g.queues[i], a.Interior(i), host)
	}
	err := devmgr.Download(g.queues[i], host, a.Interior(i))
	if g.world != nil && errors.Is(err, errUndelivered) {
		return nil // the other ranks count on this one's planes, and Download reports the refusal afterwards
	}
	return err
}

// collect gives the whole array to the ranks whose dst is not empty.
func (a *Array[T]) collect(g *Group, t *job.Turn, dst []T) error {
	wanted, err := t.Gather(len(dst))
	if err != nil || slices.Max(wanted) == 0 {
		return err
	}
	rank, starts := t.Job().Rank, a.sums.ranks
	var own []T
	if len(dst) != 0 {
		own = a.ownPlanesOf(dst)
	} else {
		own = make([]T, starts[rank+1]-starts[rank])
	}
	if err := a.transferOwn(g, own, false); err != nil {
		return err
	}
	if slices.Min(wanted) != 0 {
		return t.Share(bytesOf(dst), func(rank int) int { return starts[rank] * sizeOf[T]() })
	}
	var sends, receives []job.Message
	for other, n := range wanted {
		if other != rank && n != 0 {
			sends = append(sends, job.Message{Rank: other, Bytes: bytesOf(own)})
		}
		if other != rank && len(dst) != 0 {
			receives = append(receives, job.Message{Rank: other, Bytes: bytesOf(dst[starts[other]:starts[other+1]])})
		}
	}
	return t.Transfer(sends, receives)
}
