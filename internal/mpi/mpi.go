// Package mpi has the few MPI calls that package group needs. It loads the library at run time, so building needs no
// header, and a program that runs alone needs no MPI. Everything here is safe across goroutines.
package mpi

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/internal/dl"
	"github.com/gpuyard/gpuyard/internal/launcher"
)

// process is the one MPI that a process can have.
var process struct {
	sync.Mutex // guards the fields below, and is held while MPI starts or ends
	path       string
	abi        *abi // nil until MPI is known to have been started
	sessions   int
	// end is nil unless this package started MPI, and has yet to end it.
	end func() error
}

// Session is one use of the process's MPI.
type Session struct {
	Library string // its file
	abi     *abi
}

// ErrEnded is any call once MPI has been ended.
var ErrEnded = errors.New("MPI has been ended, by the program or by the closing of a manager, and cannot start twice")

// RunningRanks counts the ranks of the MPI that runs in this process. It is 0 if none does, and loads none.
func RunningRanks() int {
	process.Lock()
	defer process.Unlock()
	a := process.abi
	if a == nil {
		if library := findStarted(); library != nil {
			a, _ = abiOf(library) // an MPI that cannot be called cannot be counted
		}
	}
	if a == nil {
		return 0
	}
	if _, ended := lifeStage(); ended {
		return 0
	}
	return sizeOf(a.world)
}

// findStarted leaves the library that it finds bound. The program's own symbols come first, since a program that is
// linked with Open MPI has copies of its variables, which the library then uses too.
func findStarted() *dl.Library {
	isStarted := func(library *dl.Library, err error) bool {
		if err != nil || bind(library) != nil {
			return false
		}
		started, _ := lifeStage()
		return started
	}
	if library, err := dl.Program(); isStarted(library, err) {
		return library
	}
	for _, path := range launcher.LoadedLibraries() {
		if library, err := dl.Open(path); isStarted(library, err) {
			return library
		}
	}
	return nil
}

// Open uses the MPI that the program has started, or else starts the first of some libraries that loads. That blocks
// until all the ranks do the same. The caller closes the session.
func Open(libraries ...string) (*Session, error) {
	process.Lock()
	defer process.Unlock()
	if process.abi == nil {
		if err := adoptOrStart(libraries); err != nil {
			return nil, err
		}
	}
	if _, ended := lifeStage(); ended {
		return nil, ErrEnded
	}
	level, err := threadLevel()
	if err != nil {
		return nil, err
	}
	if named := slices.Index(process.abi.threadLevels[:], level); named != threadMultiple {
		return nil, fmt.Errorf("MPI runs with %s, and a group calls it from threads of its own while the program goes "+
			"on; start it by MPI_Init_thread with %s, or leave the starting to group.World",
			threadLevelNames[max(named, 0)], threadLevelNames[threadMultiple])
	}
	if process.sessions == 0 {
		if err := watchForEnding(process.abi.self); err != nil {
			return nil, err
		}
	}
	process.sessions++
	return &Session{Library: process.path, abi: process.abi}, nil
}

func adoptOrStart(libraries []string) (err error) {
	library := findStarted()
	started := library != nil
	if !started {
		if library, err = load(libraries); err != nil {
			return err
		}
	}
	a, err := abiOf(library)
	if err == nil && !started {
		// MPICH tells its launcher that a rank has ended well only from an exit handler. Without that, the launcher
		// kills the other ranks as soon as one has gone.
		library.HoldExitHandlers("PMPI_Finalize")
		process.end, err = start(a)
	}
	if err == nil {
		process.abi, process.path = a, library.Path()
	}
	return err
}

// load prefers an MPI that the program is linked with, since two in one process would mix their symbols.
func load(libraries []string) (*dl.Library, error) {
	if library, err := dl.Program(); err == nil && bind(library) == nil {
		return library, nil
	}
	library, err := dl.Open(libraries...)
	if err == nil {
		err = bind(library)
	}
	if err != nil {
		return nil, fmt.Errorf("no MPI could be loaded; name its library in the key mpi.library: %w", err)
	}
	return library, nil
}

// start gives MPI a thread to start on, since it must end on the same one.
func start(a *abi) (end func() error, err error) {
	outcome, ending := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		done := dl.GuardSignals()
		err := initThread(a.threadLevels[threadMultiple])
		done()
		if outcome <- err; err == nil {
			<-ending
			defer dl.GuardSignals()()
			err := finalize()
			dl.RunExitHandlers()
			outcome <- err
		}
	}()
	if err := <-outcome; err != nil {
		return nil, err
	}
	return func() error {
		close(ending)
		return <-outcome
	}, nil
}

// Close ends MPI if this package started it and no other session is open, which blocks until all the ranks do the
// same. A job that has failed leaves its session open instead: the launcher then ends whichever ranks remain.
func (s *Session) Close() error {
	process.Lock()
	defer process.Unlock()
	if process.sessions--; process.sessions != 0 || process.end == nil {
		return nil
	}
	end := process.end
	process.end = nil
	return end()
}

// Abort ends every rank's process.
func (s *Session) Abort(status int) { abort(s.abi.world, status) }

// NewComm makes a communicator of all the ranks, and blocks until they all do. The caller frees it.
func (s *Session) NewComm() (Comm, error) { return duplicate(s.abi, s.abi.world) }
