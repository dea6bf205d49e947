package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// An experiment is a set of rows that one measurement gives.
type experiment struct {
	group string   // a row's full name is group/backend/row
	rows  []string // without the group and the backend
	// peers names the peers that a backend is compared with. It is nil if gpuyard is compared with itself.
	peers func(backend string) []string
	// shared has all the backends take part at once, so that their common peers are measured only once.
	shared bool
	except string // a backend that it does not apply to
	onlyOn string // if it is set, the one backend that it applies to
	// contender names gpuyard's process, if that is not the backend's worker.
	contender string
	// standalone says that it starts programs of its own, and needs no contender.
	standalone bool
	run        func(c *contest)
}

// suite is the state of one run.
type suite struct {
	options
	scratch   string              // the contenders' working directory
	processes map[string]*process // by backend, or by peer
	table     *table
}

func run(o options, out io.Writer) (err error) {
	started := time.Now()
	s := &suite{options: o, processes: map[string]*process{}, table: &table{out: out, file: o.json, Quick: o.quick}}
	experiments, err := poolExperiments(o)
	if err != nil {
		return err
	}
	contests := s.plan(slices.Concat(experiments, libraryExperiments(o), dataExperiments(), stepExperiments(),
		groupExperiments(), rankExperiments(), particleExperiments(), timelineExperiments(), uneditedExperiments(o)))
	if len(contests) == 0 {
		return fmt.Errorf("no row matches %q; --list names them", o.only)
	}
	if o.list {
		for _, c := range contests {
			c.list(out)
		}
		return nil
	}
	if err = os.MkdirAll(o.work, 0o700); err != nil {
		return err
	}
	if s.scratch, err = os.MkdirTemp(o.work, "run"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.scratch)) }()
	if err = s.table.save(); err != nil {
		return err
	}
	s.enrol(contests)
	defer s.each((*process).stop)
	s.each((*process).start)
	s.table.introduce(s.processes, time.Since(started))
	for _, c := range contests {
		c.hold()
	}
	return s.table.finish(time.Since(started))
}

// plan keeps the experiments and backends that have a wanted row.
func (s *suite) plan(experiments []experiment) (contests []*contest) {
	for _, e := range experiments {
		var c *contest
		for _, backend := range s.backends {
			wanted := func(row string) bool { return s.only.MatchString(e.name(backend, row)) }
			if backend == e.except || cmp.Or(e.onlyOn, backend) != backend || !slices.ContainsFunc(e.rows, wanted) {
				continue
			}
			if c == nil || !e.shared {
				c = &contest{suite: s, experiment: e}
				contests = append(contests, c)
			}
			c.entered = append(c.entered, backend)
		}
	}
	return contests
}

func inGroup(group string, experiments []experiment) []experiment {
	for i := range experiments {
		experiments[i].group = group
	}
	return experiments
}

func (e experiment) name(backend, row string) string { return e.group + "/" + backend + "/" + row }

// enrol makes a process, not yet started, for every contender that is needed.
func (s *suite) enrol(contests []*contest) {
	commands := peerCommands(s.work)
	commands[fromC] = libraryCommand(s.options)
	commands[oursOnRanks] = command{program: os.Executable, args: []string{"--worker", "cuda"}, onTwoRanks: true}
	for _, backend := range s.backends {
		args := []string{"--worker", backend}
		commands[backend+twinSuffix] = command{program: os.Executable, args: args}
		if s.cpuProfile != "" {
			args = append(args, "--cpuprofile", s.cpuProfile+"."+backend)
		}
		commands[backend] = command{program: os.Executable, args: args}
	}
	for _, c := range contests {
		for _, name := range slices.Concat(c.contenders(), c.peerNames()) {
			s.processes[name] = &process{command: commands[name], dir: s.scratch, timeout: s.timeout}
		}
	}
}

// each works on all the processes in parallel, and so is only for when nothing is being measured.
func (s *suite) each(f func(*process)) {
	var wg sync.WaitGroup
	for p := range maps.Values(s.processes) {
		wg.Go(func() { f(p) })
	}
	wg.Wait()
}

// scaled is a count or a size, shrunk under --quick.
func (s *suite) scaled(n int) int {
	if s.quick {
		return max(n/quickDivisor, 1)
	}
	return n
}

const quickDivisor = 64
