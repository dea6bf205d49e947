package inspection

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"
)

// The ways in which [Socket.Ask] fails that callers act on.
var (
	// ErrGone is a socket that nobody serves any more.
	ErrGone = errors.New("no longer serving")
	// ErrSilent is a process that did not answer in time.
	ErrSilent = errors.New("no answer; it may be stopped")
)

const maxReply = 256 << 20

// Ask blocks until the process answers or ctx ends.
func (s Socket) Ask(ctx context.Context, topic Topic) (Reply, error) {
	return s.ask(ctx, Request{Version: Version, Topic: topic})
}

// Watch is Ask for TopicStats, by a client that will ask again within so long.
func (s Socket) Watch(ctx context.Context, within time.Duration) (Reply, error) {
	return s.ask(ctx, Request{Version: Version, Topic: TopicStats, Watch: within})
}

func (s Socket) ask(ctx context.Context, request Request) (Reply, error) {
	reply, err := s.exchange(ctx, request)
	switch {
	case reply.Version != 0 && reply.Version != Version: // its other fields may not even have decoded
		return Reply{}, fmt.Errorf("it speaks protocol %d and this devctl speaks %d; use the devctl of its gpuyard "+
			"release", reply.Version, Version)
	case err == nil && reply.Error != "":
		return Reply{}, errors.New(reply.Error)
	case err == nil:
		return reply, nil
	case errors.Is(ctx.Err(), context.Canceled):
		return Reply{}, ctx.Err()
	case ctx.Err() != nil, errors.Is(err, syscall.EAGAIN): // the latter is a full backlog
		return Reply{}, ErrSilent
	case isHangUp(err):
		return Reply{}, ErrGone
	}
	return Reply{}, err
}

func (s Socket) exchange(ctx context.Context, request Request) (reply Reply, err error) {
	conn, err := s.Dial(ctx)
	if err != nil {
		return reply, err
	}
	hangUp := func() { _ = conn.Close() } // the reply, or the lack of one, tells all
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return reply, err
	}
	if err := json.NewDecoder(io.LimitReader(conn, maxReply)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("reading the reply: %w", err)
	}
	if reply.Version == 0 {
		return reply, errors.New("the reply names no protocol version")
	}
	return reply, nil
}

var hangUps = []error{errRefused, fs.ErrNotExist, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE}

func isHangUp(err error) bool {
	return slices.ContainsFunc(hangUps, func(sign error) bool { return errors.Is(err, sign) })
}
