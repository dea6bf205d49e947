package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/job"
	"github.com/gpuyard/gpuyard/internal/launcher"
	"github.com/gpuyard/gpuyard/timeline"
)

// World makes a group of the queue with this name on every device of every rank of an MPI job. With no launcher it is
// All. Queues, Each and Array.Part concern this rank's devices, and Array.Range numbers planes in the whole array.
// Upload takes the whole array on every rank, and Download gives it to the ranks that pass a slice. If World had to
// start MPI, the manager's Close ends it.
//
// The first call for a queue blocks until every rank has made it. From then on, every rank makes the same collective
// calls in the same order: NewArray, Upload, Download, exchanges, reductions, Barrier, NewRouting, Send and
// Interrupted. If a rank does otherwise, or one of its group's queues fails, every queue of every rank's manager fails
// with the cause. See docs/clusters.md.
func World(m *devmgr.Manager, queue string) (*Group, error) {
	const call = "group.World"
	g, err := all(m, queue)
	if err != nil {
		return nil, wrap(call, err)
	}
	manager := engine.Of(m)
	if err := manager.Calls.Enter(); err != nil {
		return nil, wrap(call, err)
	}
	defer manager.Calls.Leave()
	manager.JobMu.Lock()
	defer manager.JobMu.Unlock()
	if manager.Job == nil {
		joined, err := join(manager)
		if err != nil {
			return nil, wrap(call, err)
		}
		if joined == nil {
			return g, nil
		}
		manager.Job = joined
		manager.Undelivered.Store(new(joined.unreportedRefusal))
	}
	g, err = manager.Job.(*member).worldOf(g, queue)
	return g, wrap(call, err)
}

// world is a group's place among those of the other ranks.
type world struct {
	*job.Channel
	queue      string
	firstParts []int // for each rank, the whole group's number for its first part; and then the number of parts
	// These count what has been made, so that the ranks can tell them apart.
	arrays, routings atomic.Int64
	// unreported is another rank's refusal of a call that has returned nil on this one. See vote.
	unreported atomic.Pointer[error]
}

func (w *world) rankOf(part int) int { return sort.SearchInts(w.firstParts, part+1) - 1 }

// member is a manager that has joined a job.
type member struct {
	*job.Job
	manager *engine.Manager
	worlds  sync.Map // has the *Group for a queue's name
}

// join gives nil if the process is the only rank, or with an error.
func join(manager *engine.Manager) (_ *member, err error) {
	m, cfg := &member{manager: manager}, manager.Config
	timeout := time.Duration(cfg.MPI.Timeout) * time.Second
	m.Job, err = job.Join(m, job.Options{Library: cfg.MPI.Library, Timeout: timeout})
	if m.Job == nil {
		return nil, err
	}
	first, last := manager.Devices[0].Plan, manager.Devices[len(manager.Devices)-1].Plan
	severalCards := first.Info.GPU && !first.SameCard(last.Device)
	if place, _ := launcher.Detect(); severalCards && place.LocalRanks() > 1 && cfg.Devices.String() == "all" &&
		place.Sharing(len(manager.Devices)/cfg.Split, len(manager.Devices)/cfg.Split).Ranks > 1 {
		m.Warn("each of this node's ranks works on all its GPUs, which is slow; set devices to local-rank")
	}
	return m, nil
}

// worldOf makes a group of this rank's queues the world of their name, unless there is one already.
func (m *member) worldOf(g *Group, queue string) (*Group, error) {
	if known, ok := m.worlds.Load(queue); ok {
		return known.(*Group), nil
	}
	channel, parts, err := m.Open(job.Call{Name: "group.World", Detail: fmt.Sprintf("for queue %q", queue)},
		len(g.queues))
	if err != nil {
		return nil, err
	}
	g.world = &world{Channel: channel, queue: queue, firstParts: []int{0}}
	for rank, n := range parts {
		g.world.firstParts = append(g.world.firstParts, g.world.firstParts[rank]+n)
	}
	m.worlds.Store(queue, g)
	m.separateWorlds()
	return g, nil
}

// Close leaves the job, and reports any refusal that the program has not heard of.
func (m *member) Close() error {
	err := m.Job.Close()
	for _, known := range m.worlds.Range {
		err = cmp.Or(err, known.(*Group).world.takeRefusal())
	}
	return err
}

// separateWorlds keeps the pools from making one world's queue wait for memory that another's still uses. Ranks may run
// their worlds' calls in different orders, so each rank could then wait for a message that the other never comes to.
// Such a wait could also pass through a queue of no world, so each of those is kept to itself.
func (m *member) separateWorlds() {
	var worlds []*Group
	for _, known := range m.worlds.Range {
		worlds = append(worlds, known.(*Group))
	}
	if len(worlds) < 2 {
		return
	}
	for _, d := range m.manager.Devices {
		d.Streams.Separate()
	}
	for _, g := range worlds {
		for _, core := range g.cores {
			core.Stream().Clock().JoinCircle(g.cores[0].Stream().Clock())
		}
	}
}

// The methods below make a member a job.Host.

func (m *member) Pause(waited time.Duration) { m.manager.Devices[0].Streams.Pause(waited) }
func (m *member) FailAll(cause error)        { m.manager.FailAll(cause) }
func (m *member) Warn(message string)        { m.manager.Warn(message) }
func (m *member) Recording() bool            { return m.manager.Timeline.Current() != nil }

func (m *member) Record(s timeline.Span) {
	if r := m.manager.Timeline.Current(); r != nil {
		s.Kind, s.Queue = timeline.KindHostWait, timeline.HostLane
		r.AddHostSpan(s)
	}
}

func (m *member) Poll() {
	for _, known := range m.worlds.Range {
		for _, core := range known.(*Group).cores {
			core.Stream().Refresh()
		}
	}
}

func (m *member) Failure() error {
	for _, known := range m.worlds.Range {
		g := known.(*Group)
		for i, core := range g.cores {
			if err := core.Stream().Failure(); err != nil {
				return err
			}
			if side := g.sides[i].Load(); side != nil && engine.Of(side).Stream().Failure() != nil {
				return engine.Of(side).Stream().Failure()
			}
		}
	}
	return nil
}

// Rank gives this process's rank, and the number of ranks. They are 0 and 1 unless the group is a World of several.
func (g *Group) Rank() (rank, ranks int) {
	if g == nil || g.world == nil {
		return 0, 1
	}
	return g.world.Job().Rank, g.world.Job().Ranks
}

// Parts counts the devices of all the ranks, which are numbered rank by rank. This rank's device i is part first+i.
func (g *Group) Parts() (first, parts int) {
	if g == nil {
		return 0, 0
	}
	if g.world == nil {
		return 0, len(g.queues)
	}
	rank, ranks := g.Rank()
	return g.world.firstParts[rank], g.world.firstParts[ranks]
}

// local gives this rank's number for a part of the whole group, and whether the part is this rank's at all.
func (g *Group) local(part int) (i int, own bool) {
	first, _ := g.Parts()
	return part - first, part >= first && part < first+len(g.queues)
}

// Traffic is what one rank has sent to the others and received from them.
type Traffic struct {
	Messages       int64 // that it has sent
	Sent, Received int64 // in bytes
}

// Traffic counts the messages of the manager's worlds that have run so far. It does not wait for queued ones.
func (g *Group) Traffic() (t Traffic) {
	if g != nil && g.world != nil {
		t.Messages, t.Sent, t.Received = g.world.Job().Traffic()
	}
	return t
}

// Interrupted is ctx.Err for the whole job: if the context of any rank has ended, it gives every rank an error that
// matches that context's. So a time loop that calls it stops at the same step everywhere, and the group goes on
// working, for a checkpoint. It blocks until every rank has called it, but does not wait for the queues. Any other
// error is a failure.
func (g *Group) Interrupted(ctx context.Context) error {
	const call = "group.Interrupted"
	err := g.check()
	switch {
	case err == nil && ctx == nil:
		err = engine.ErrNilContext
	case err == nil:
		err = g.cores[0].CheckRealCommand()
	}
	if err != nil {
		return g.conclude(call, err)
	}
	if g.world == nil {
		return ctx.Err()
	}
	// The least of the votes tells the first rank that was interrupted, and how.
	reasons := []error{context.Canceled, context.DeadlineExceeded}
	rank, ranks := g.Rank()
	vote := ranks * len(reasons)
	if err := ctx.Err(); err != nil {
		vote = rank*len(reasons) + max(0, slices.Index(reasons, err))
	}
	if err := g.block(job.Call{Name: call}, func(t *job.Turn) (err error) {
		vote, err = t.Least(vote)
		return err
	}); err != nil || vote == ranks*len(reasons) {
		return g.conclude(call, err)
	}
	return fmt.Errorf("rank %d was interrupted: %w", vote/len(reasons), reasons[vote%len(reasons)])
}

// block makes a call of a world on the caller's goroutine. The other ranks count on f, so its error fails the job.
func (g *Group) block(call job.Call, f func(*job.Turn) error) error {
	if err := g.cores[0].Enter(); err != nil {
		return err
	}
	defer g.cores[0].Leave()
	if err := g.world.Block(call, f); err != nil {
		return fmt.Errorf("%w: %w", devmgr.ErrQueueFailed, g.world.Job().Fail(err))
	}
	return nil
}

// note puts a call that sends nothing in the order that the ranks compare.
func (g *Group) note(call builtin.Call, detail string) {
	if g.world != nil {
		g.world.Note(job.Call{Name: string(call), Detail: detail})
	}
}

// messaging is a call's messages, which the CPU sends and receives in a queue's order.
type messaging struct {
	// These must be the same on every rank.
	call   *builtin.Call
	detail string
	count  int

	reads, writes []engine.View // of pinned memory
	run           func(t *job.Turn, reads, writes [][]byte) error
}

// message submits m to a world's first queue, or to the one beside it.
func (g *Group) message(q *devmgr.Queue, m messaging) error {
	channel, lane := g.world.Channel, job.Queued
	if q != g.queues[0] {
		lane = job.Beside
	}
	call, run := job.Call{Name: string(*m.call), Detail: m.detail, Count: m.count}, m.run
	return named(q, "MPI", engine.Of(q).RunMessaging(engine.Messaging{
		Name: (*string)(m.call), Reads: m.reads, Writes: m.writes,
		Submitted: func() func(reads, writes [][]byte) {
			turn := channel.Begin(call, lane)
			return func(reads, writes [][]byte) {
				defer turn.End()
				_ = run(turn, reads, writes) // a turn's error has failed every queue
			}
		},
	}))
}

// tellRanks passes on what a call of a world returns: a queue's failure at once, and a refusal if they turn out to
// differ.
func (g *Group) tellRanks(err error) {
	switch {
	case err == nil || g == nil || g.world == nil:
	case errors.Is(err, devmgr.ErrQueueFailed) && !g.cores[0].IsStandIn():
		_ = g.world.Job().Fail(err) // every queue reports it
	default:
		g.world.Job().NoteRefusal(err)
	}
}
