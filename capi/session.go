//go:build cgo && linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/inspect"
	"github.com/gpuyard/gpuyard/internal/engine"
)

var (
	errNotOpen = errors.New("the library is not open; call gpuyard_open first")
	errConfig  = errors.New("bad configuration")
)

// session is all that exists between the first gpuyard_open and the last gpuyard_close.
type session struct {
	config  config.Config
	manager *devmgr.Manager
	server  *inspect.Server
	devices []*device
	opens   int // opening guards it
}

var (
	opening sync.Mutex
	// current changes under opening. A call that races with the last close finds a closed manager, which refuses it.
	current atomic.Pointer[session]
)

func findDevice(index int) (*device, error) {
	s := current.Load()
	if s == nil {
		return nil, errNotOpen
	}
	if index < 0 || index >= len(s.devices) {
		return nil, fmt.Errorf("%w: there is no device %d, only 0 to %d", devmgr.ErrInvalid, index, len(s.devices)-1)
	}
	return s.devices[index], nil
}

func open(path string, environment []string) error {
	opening.Lock()
	defer opening.Unlock()
	s := current.Load()
	if s != nil && path == "" {
		s.opens++
		return nil
	}
	if err := setEnvironment(environment); err != nil {
		return err
	}
	cfg, err := config.Load(cmp.Or(path, os.Getenv(config.FileVariable)))
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errConfig, err)
	case s == nil:
		if s, err = newSession(cfg); err != nil {
			return err
		}
		current.Store(s)
	case !reflect.DeepEqual(cfg, s.config):
		return fmt.Errorf("%w: the library is open already, with settings other than those of %q; "+
			"pass NULL to share them", errConfig, path)
	}
	s.opens++
	return nil
}

// setEnvironment updates Go's copy of the variables, which dates from when the library was loaded.
func setEnvironment(variables []string) (err error) {
	kept := map[string]bool{}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if old, set := os.LookupEnv(name); name != "" && !kept[name] && (!set || old != value) {
			err = errors.Join(err, os.Setenv(name, value))
		}
		kept[name] = true
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); !kept[name] {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	return err
}

func newSession(cfg config.Config) (*session, error) {
	unrecorded := cfg
	unrecorded.Timeline.File = "" // the library's own start-up is none of the program's work
	manager, err := devmgr.Open(unrecorded)
	if err != nil {
		return nil, err
	}
	core := engine.Of(manager)
	core.Timeline.NoteUnseenWork()
	core.Callers = newCallers(cfg.Pool.Sites || cfg.Debug)
	s := &session{config: cfg, manager: manager}
	for _, d := range manager.Devices() {
		opened, err := newDevice(d, cfg)
		if err != nil {
			return nil, errors.Join(err, manager.Close())
		}
		s.devices = append(s.devices, opened)
	}
	for _, d := range s.devices {
		d.all = s.devices
	}
	if cfg.Timeline.File != "" {
		if err := manager.StartTimeline(cfg.Timeline.File); err != nil {
			return nil, errors.Join(err, manager.Close())
		}
		endTimelineAtExit()
	}
	if s.server, err = inspect.Serve(manager); err != nil {
		slog.Warn("gpuyard: devctl top will not see this process", "error", err)
	}
	return s, nil
}

// endTimeline completes the timeline of a program that exits without closing the library. That waits for recorded work,
// which must not keep the process alive; the file is valid as far as it goes.
func endTimeline() error {
	s := current.Load()
	if s == nil {
		return nil
	}
	ended := make(chan error, 1)
	go func() {
		_, err := s.manager.StopTimeline()
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-time.After(time.Second):
		return nil
	}
}

func closeOnce() error {
	opening.Lock()
	defer opening.Unlock()
	s := current.Load()
	if s == nil {
		return errNotOpen
	}
	if s.opens--; s.opens != 0 {
		return nil
	}
	current.Store(nil)
	for _, d := range s.devices {
		d.retire()
	}
	return errors.Join(s.server.Close(), s.manager.Close())
}
