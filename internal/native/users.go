// Package native keeps pool memory safe for code that submits its own work, which gets no numbers and stamps nothing.
// All that a stream has been given when such memory is freed counts as a use of it, and so does every launch of a graph
// that the stream was being captured into.
package native

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// User is a stream as one call names it.
type User struct {
	Stream *stream.Stream
	// Thread numbers the caller if the stream stands for each thread's own, and is otherwise 0.
	Thread uint64
	// Uncaptured says that the caller has just seen that its work goes into no graph, so the driver is not asked again.
	Uncaptured bool
}

// Caller is the calling thread's use of a stream.
func Caller(s *stream.Stream) User { return User{Stream: s, Thread: s.Native().Thread()} }

// anyThread is a use of a stream by threads that are not known.
func anyThread(s *stream.Stream) User {
	if s.Native().Thread() == 0 {
		return User{Stream: s}
	}
	return User{Stream: s, Thread: stream.SeveralThreads}
}

// Graph gives a channel that tells of the end of the graph that the user's work goes into, or nil if there is none.
func (u User) Graph() (gone <-chan struct{}, err error) {
	if u.Uncaptured || !u.Stream.Native().Captured() {
		return nil, nil
	}
	return u.Stream.Native().ForeignGraph()
}

func isCaptured(m progress.Mark) bool { return stream.Of(m.Clock).Native().Captured() }

// stamp notes that all the stream's work so far may use the buffer, and appends the earlier owners that its later work
// must follow.
func (u User) stamp(h bufpool.Handle, waits []progress.Mark) (bufpool.Place, []progress.Mark, error) {
	buffer, err := h.Lock()
	if err != nil {
		return bufpool.Place{}, waits, err
	}
	place, waits := buffer.Stamp(u.Stream.Outside(), waits)
	buffer.Unlock()
	return place, waits, nil
}

// follow has the user's later work wait for earlier owners.
func (u User) follow(owners []progress.Mark) error {
	err := u.Stream.FollowEarlierUsers(owners)
	if err == nil && u.Thread != 0 {
		err = u.Stream.JoinThreads(u.Thread)
	}
	return err
}

// Admit readies a new buffer of device memory for its maker's work. It is stream.ErrCaptured if that needs a wait by or
// for a stream that is being captured; the caller then frees the buffer, and takes one that is idle.
func Admit(h bufpool.Handle, maker User) (bufpool.Place, error) {
	var room [4]progress.Mark
	place, owners, err := maker.stamp(h, room[:0])
	switch {
	case err != nil || len(owners) == 0 && maker.Thread == 0:
		return place, err
	case slices.ContainsFunc(owners, isCaptured):
		return place, stream.ErrCaptured
	}
	return place, maker.follow(owners)
}

// AdmitHost is Admit for pinned memory. It blocks until the earlier owners have stopped.
func AdmitHost(h bufpool.Handle) (bufpool.Place, error) {
	var room [4]progress.Mark
	place, _, owners, err := h.Marks(nil, room[:0])
	owners = slices.DeleteFunc(owners, func(m progress.Mark) bool { return m.Clock.Done() >= m.Seq })
	switch {
	case err != nil:
		return place, err
	case slices.ContainsFunc(owners, isCaptured):
		return place, stream.ErrCaptured
	}
	return place, stream.WaitUntilStopped(context.Background(), "wait for native memory", owners...)
}

// Users is who uses one device's buffers, besides their makers. It is safe across goroutines, and its zero value is
// ready. Its owner closes it before the pools.
type Users struct {
	Graphs

	any atomic.Bool // streams has an entry
	// mu guards streams. No lock is taken under it.
	mu      sync.Mutex
	streams map[bufpool.Handle][]*stream.Stream
}

// Add lets another user's later work use a buffer, and remembers the user until Leave. It blocks only during a capture,
// when the host has to wait for the memory's earlier owners. Recycled says that the maker may have freed the buffer and
// taken it again without telling the pool, so that any of its work may be an earlier owner's.
func (us *Users) Add(h bufpool.Handle, maker, u User, recycled bool) error {
	if err := us.keepForGraph(h, u); err != nil {
		return err
	}
	var room [4]progress.Mark
	_, owners, err := u.stamp(h, room[:0])
	if err != nil {
		return err
	}
	if recycled && u.Stream != maker.Stream {
		owners = append(owners, maker.Stream.Outside())
	} else if recycled && maker.Thread != 0 {
		maker.Stream.NoteFree(maker.Thread)
	}
	if err = u.follow(owners); errors.Is(err, stream.ErrCaptured) {
		if u.Thread != 0 {
			owners = append(owners, u.Stream.Outside())
		}
		err = stream.WaitUntilStopped(context.Background(), "wait for native memory", owners...)
	}
	if err == nil && (u.Stream != maker.Stream || u.Thread != maker.Thread) {
		us.remember(h, u.Stream)
	}
	return err
}

func (us *Users) remember(h bufpool.Handle, s *stream.Stream) {
	us.mu.Lock()
	defer us.mu.Unlock()
	if us.streams == nil {
		us.streams = map[bufpool.Handle][]*stream.Stream{}
	}
	// A long-lived buffer must not collect every queue that has come and gone.
	others := slices.DeleteFunc(us.streams[h], func(o *stream.Stream) bool { return o == s || o.Clock().Stopped() })
	us.streams[h] = append(others, s)
	us.any.Store(true)
}

// take appends a buffer's remembered users, and forgets them.
func (us *Users) take(h bufpool.Handle, users []User) []User {
	us.mu.Lock()
	defer us.mu.Unlock()
	for _, s := range us.streams[h] {
		users = append(users, anyThread(s))
	}
	delete(us.streams, h)
	us.any.Store(len(us.streams) != 0)
	return users
}

// Leave comes before a buffer is freed. It notes the work of its maker, of those that Add was given, and of those that
// are named now. If it fails, the buffer is as safe to free later as it was.
func (us *Users) Leave(h bufpool.Handle, maker User, named ...User) error {
	if len(named) == 1 && named[0].Stream == maker.Stream && named[0].Thread == maker.Thread && !us.any.Load() {
		return us.leave(h, named[0], false) // most buffers stay with their maker
	}
	var room [4]User
	users := append(room[:0], named...)
	if !slices.ContainsFunc(named, func(u User) bool { return u.Stream == maker.Stream && u.Thread == maker.Thread }) {
		users = append(users, maker)
	}
	given := len(users)
	if us.any.Load() {
		users = us.take(h, users)
	}
	for _, u := range users {
		if err := us.leave(h, u, u.Stream != maker.Stream); err != nil {
			for _, remembered := range users[given:] {
				us.remember(h, remembered.Stream)
			}
			return err
		}
	}
	return nil
}

// leave records an event at once for a stream other than the maker's. The memory's next owner is likely to be on the
// maker's again, and should not have to wait for work that comes after this.
func (us *Users) leave(h bufpool.Handle, u User, record bool) error {
	if err := us.keepForGraph(h, u); err != nil {
		return err
	}
	var room [4]progress.Mark
	if _, _, err := u.stamp(h, room[:0]); err != nil {
		return err
	}
	if u.Thread != 0 {
		u.Stream.NoteFree(u.Thread)
	}
	if record && !u.Stream.Native().Captured() {
		_ = u.Stream.Record(u.Stream.Outside().Seq) // a failure sticks to the queue; the memory is freed all the same
	}
	return nil
}

func (us *Users) keepForGraph(h bufpool.Handle, u User) error {
	gone, err := u.Graph()
	if gone == nil {
		return err
	}
	return us.Keep(h, gone)
}
