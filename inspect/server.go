// Package inspect shows a running program's devices to `devctl top` and `devctl heap`.
//
//	server, err := inspect.Serve(manager)
//	if err != nil {
//		log.Print(err) // the job runs as well without it
//	}
//	defer server.Close()
//
// For Prometheus, see package [github.com/gpuyard/gpuyard/inspect/metrics].
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/inspection"
)

const (
	maxClients  = 16 // the others wait in the kernel's backlog, where they cost the job nothing
	acceptPause = 100 * time.Millisecond
)

var (
	served  sync.Map     // the managers that have a server, since a second would show their memory twice
	numbers atomic.Int64 // how many servers the process has started
)

// Server is one manager's socket. It is safe across goroutines.
type Server struct {
	stop context.CancelFunc
	done chan struct{}
	err  error // of stopping; set before done is closed
	told atomic.Bool
}

// Serve exposes m, read-only, on a Unix socket that only this user can reach. It returns at once, and does no work
// until a client asks. The socket goes when the server or the manager is closed. A manager has one server at a time.
//
// The socket lies in a private directory under XDG_RUNTIME_DIR or, failing that, the temporary directory.
func Serve(m *devmgr.Manager) (*Server, error) {
	if m == nil || m.Done() == nil {
		return nil, fmt.Errorf("inspect: %w: the manager is not from devmgr.Open", devmgr.ErrInvalid)
	}
	select {
	case <-m.Done():
		return nil, fmt.Errorf("inspect: the manager is %w", devmgr.ErrClosed)
	default:
	}
	if _, taken := served.LoadOrStore(m, true); taken {
		return nil, fmt.Errorf("inspect: %w: the manager has a server already", devmgr.ErrInvalid)
	}
	listener, path, err := inspection.Listen(int(numbers.Add(1) - 1))
	if err != nil {
		served.Delete(m)
		return nil, fmt.Errorf("inspect: %w", err)
	}

	ctx, stop := context.WithCancel(context.Background())
	s := &Server{stop: stop, done: make(chan struct{})}
	var work sync.WaitGroup
	job := newJob(m)
	work.Go(func() { accept(ctx, listener, job) })
	work.Go(func() { job.watcher.run(ctx) })
	go func() {
		defer close(s.done)
		defer served.Delete(m)
		select {
		case <-m.Done():
			stop()
		case <-ctx.Done():
		}
		s.err = errors.Join(remove(path), listener.Close())
		work.Wait()
	}()
	return s, nil
}

// Close removes the socket and hangs up on any clients, without waiting for them to read. It leaves the manager open.
// Later calls, and calls on a nil Server, return nil.
func (s *Server) Close() error {
	if s == nil || s.stop == nil {
		return nil
	}
	s.stop()
	<-s.done
	if s.err == nil || s.told.Swap(true) {
		return nil
	}
	return fmt.Errorf("inspect: %w", s.err)
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// accept returns once ctx has ended, the listener is closed and every client has been dropped.
func accept(ctx context.Context, listener net.Listener, j *job) {
	var clients sync.WaitGroup
	defer clients.Wait()
	slots := make(chan struct{}, maxClients)
	for ctx.Err() == nil {
		slots <- struct{}{}
		conn, err := listener.Accept()
		if err != nil { // such as a job that is out of descriptors for now
			<-slots
			select {
			case <-ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		clients.Go(func() {
			defer func() { <-slots }()
			hangUp := func() { _ = conn.Close() } // a client's trouble is not the job's
			defer hangUp()
			defer context.AfterFunc(ctx, hangUp)()
			_ = j.answer(conn) // likewise
		})
	}
}
