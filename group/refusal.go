package group

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/job"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// refusalClasses are those that one rank's refusal keeps on the others. The last stands for any other.
var refusalClasses = []error{devmgr.ErrOutOfMemory, devmgr.ErrFreed, devmgr.ErrClosed, devmgr.ErrInvalid}

// agree takes this rank's reason to refuse a call, if it has one. It gives that back, or else the reason of the first
// rank that has one. Err is the job's failure.
func agree(t *job.Turn, own error) (refusal, err error) {
	refuser, text := t.Job().Ranks, []byte(nil) // the class of the refusal, and then its words
	if own != nil {
		class := slices.IndexFunc(refusalClasses, func(class error) bool {
			return errors.Is(own, class) || errors.Is(class, devmgr.ErrInvalid)
		})
		refuser, text = t.Job().Rank, append([]byte{byte(class)}, own.Error()...)
	}
	if refuser, err = t.Least(refuser); err != nil || refuser == t.Job().Ranks {
		return nil, err
	}
	if text, err = t.Broadcast(refuser, text); err != nil || own != nil {
		return own, err
	}
	return errclass.New(refusalClasses[text[0]], fmt.Sprintf("on rank %d: %s", refuser, text[1:])), nil
}

// vote lets one rank refuse for all a call that does not block. By the time that another rank could hear of the
// refusal, its own call has returned. So the ranks agree in the queue's order instead, before anything is written, and
// those whose call returned nil keep the refusal until a call that waits can report it.
//
// Meanwhile such a rank votes against every call. Otherwise the refuser's second try could be taken for that rank's
// next call, and be given its data.
type vote struct {
	world *world
	// refusal is what this rank's call returns. It is set before the vote is cast, or not at all.
	refusal error
	isCast  bool
}

var errEarlierRefusal = errclass.Invalidf("it has yet to hear of an earlier refusal; to recover from one, every rank " +
	"makes the same calls whatever they return, and then calls Group.Sync")

// before gives messages that run only if no rank refuses. Each of verdicts is a word of pinned memory, which is set to
// 0 if they run.
func (v *vote) before(m messaging, verdicts []engine.View) messaging {
	v.isCast = true
	call, run, count := *m.call, m.run, len(m.writes)
	m.writes = slices.Concat(m.writes, verdicts)
	m.run = func(t *job.Turn, reads, writes [][]byte) error {
		own := v.refusal
		if own == nil && v.world.unreported.Load() != nil {
			own = errEarlierRefusal
		}
		refusal, err := agree(t, own)
		var refused uint32
		if refusal != nil || err != nil {
			refused = 1
		}
		for _, verdict := range writes[count:] {
			binary.NativeEndian.PutUint32(verdict, refused)
		}
		if refusal != nil && v.refusal == nil {
			v.world.unreported.CompareAndSwap(nil, new(fmt.Errorf("an earlier %s did nothing: %w", call, refusal)))
		}
		if refused != 0 {
			return err
		}
		return run(t, reads, writes[:count])
	}
	return m
}

// refuse casts the vote of a rank whose call returns an error, unless it is too late. It gives that error.
func (v *vote) refuse(g *Group, m messaging, refusal error) error {
	if v.isCast || errors.Is(refusal, devmgr.ErrQueueFailed) || g.cores[0].CheckCommand() != nil {
		return refusal
	}
	v.refusal = refusal
	return errors.Join(refusal, g.message(g.queues[0], v.before(m, nil)))
}

// errUndelivered marks a refusal that a download has met. Only a call of the group's ends it.
var errUndelivered = errors.New("downloads give this error until that group's Sync has")

// unreportedRefusal is that of the stream's own world. A stream of no world may have read the data of any.
func (m *member) unreportedRefusal(s *stream.Stream) (err error) {
	for _, known := range m.worlds.Range {
		g := known.(*Group)
		var its error
		if refusal := g.world.unreported.Load(); refusal != nil {
			its = fmt.Errorf("in world %q, %w; %w", g.world.queue, *refusal, errUndelivered)
		}
		if slices.ContainsFunc(g.cores, func(q *engine.Queue) bool { return q.Stream() == s }) {
			return its
		}
		err = cmp.Or(err, its)
	}
	return err
}

// takeRefusal is for a call that has waited for the world's first queue.
func (w *world) takeRefusal() error {
	if refusal := w.unreported.Swap(nil); refusal != nil {
		return *refusal
	}
	return nil
}

// awaitRefusal waits for the world's first queue, and gives its failure or else takeRefusal.
func (g *Group) awaitRefusal() error {
	if err := g.queues[0].Sync(context.Background()); err != nil {
		return err
	}
	return g.world.takeRefusal()
}
