package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"
)

// A contest is an experiment as it is run, on the backends that are wanted.
type contest struct {
	*suite
	experiment
	entered []string // backends
	ours    trials   // one for each of them
	rivals  trials
}

// contenders names gpuyard's process for each backend that is entered.
func (c *contest) contenders() []string {
	if c.standalone {
		return nil
	}
	if c.contender != "" {
		return []string{c.contender}
	}
	return c.entered
}

func (c *contest) peerNames() []string {
	if c.peers == nil {
		return nil
	}
	return c.peers(c.entered[0])
}

func (c *contest) list(out io.Writer) {
	for _, backend := range c.entered {
		for _, row := range c.rows {
			if name := c.name(backend, row); c.only.MatchString(name) {
				fmt.Fprintln(out, name)
			}
		}
	}
}

// hold runs the experiment on fresh pools, and leaves them empty so that idle contenders hold no memory.
func (c *contest) hold() {
	for i, name := range c.contenders() {
		c.ours = append(c.ours, &trial{name: c.entered[i], ours: true, quick: c.quick, process: c.processes[name]})
	}
	for _, name := range c.peerNames() {
		c.rivals = append(c.rivals, &trial{name: name, quick: c.quick, process: c.processes[name]})
	}
	for _, t := range c.all() {
		t.process.start()
	}
	c.run(c)
	for _, t := range c.all() {
		if t.process.running() {
			if _, err := t.process.ask("reset"); err != nil {
				fmt.Fprintf(c.table.out, "%s failed to clean up: %v\n", t.name, err)
			}
		}
	}
}

// wants is for an experiment that is not shared.
func (c *contest) wants(row string) bool { return c.only.MatchString(c.name(c.entered[0], row)) }

func (c *contest) all() trials { return slices.Concat(c.ours, c.rivals) }

// report adds a row for each backend: its median of a quantity, against the peers' if the target is relative.
func (c *contest) report(name string, q quantity, goal target) {
	for _, t := range c.ours {
		var others trials
		if goal.Of != ofValue {
			others = c.rivals
		}
		c.compare(name, q, goal, t, others...)
	}
}

// compare adds one row.
func (c *contest) compare(name string, q quantity, goal target, ours *trial, others ...*trial) {
	c.add(c.newRow(name, q, goal, ours, others))
}

func (c *contest) newRow(name string, q quantity, goal target, ours *trial, others trials) row {
	r := row{Name: c.name(ours.name, name), Unit: q.unit, Rate: q.rate, Ours: ours.median(q), Target: goal}
	if q.beside != nil {
		r.BesideUnit = q.beside.unit
	}
	for _, t := range others {
		r.Peers = append(r.Peers, t.median(q))
	}
	return r
}

func (c *contest) add(r row) {
	if c.only.MatchString(r.Name) {
		c.table.add(r)
	}
}

// A quantity is something that a reply tells.
type quantity struct {
	unit string
	rate bool // more is better
	of   func(reply) float64
	// beside is shown with it, from the same samples, and is not judged.
	beside *quantity
}

func (q quantity) besides(other quantity) quantity {
	q.beside = &other
	return q
}

func field(name, unit string, factor float64) quantity {
	return quantity{unit: unit, of: func(r reply) float64 { return r[name] * factor }}
}

var (
	nanoseconds   = field("ns", "ns", 1)
	goAllocations = field("allocs", "allocs/op", 1)
	// The count is of the whole process, so a few that the runtime makes in a long loop are let pass.
	noGoAllocation = target{ofValue, below, 0.01}
)

// A trial is one contender's part in a contest. After a failure it does nothing more.
type trial struct {
	name    string
	ours    bool
	quick   bool // two samples are enough
	process *process
	replies []reply
	err     error
}

// variant is another trial of the same process, for comparing it with itself.
func (t *trial) variant(name string) *trial {
	return &trial{name: name, ours: t.ours, quick: t.quick, process: t.process, err: t.err}
}

// ask sends requests in turn, and merges their replies.
func (t *trial) ask(requests ...string) reply {
	merged := reply{}
	for _, request := range requests {
		if t.err != nil {
			break
		}
		var r reply
		r, t.err = t.process.ask(request)
		for name, value := range r {
			merged[name] = value
		}
	}
	return merged
}

func (t *trial) median(q quantity) figure {
	if t.err != nil {
		return figure{Name: t.name, Error: t.err.Error()}
	}
	values := make([]float64, len(t.replies))
	for i, r := range t.replies {
		values[i] = q.of(r)
	}
	f := summarise(t.name, values)
	if q.beside != nil {
		f.Beside = t.median(*q.beside).Value
	}
	return f
}

type trials []*trial

// A script gives the requests that make up one sample.
type script func(t *trial, round int) []string

func always(requests ...string) script { return func(*trial, int) []string { return requests } }

func request(format string, args ...any) []string { return []string{fmt.Sprintf(format, args...)} }

// fail marks the trials as failed, if err is not nil.
func (ts trials) fail(err error) {
	for _, t := range ts {
		t.err = cmp.Or(t.err, err)
	}
}

// prepare runs a script once on each, unmeasured.
func (ts trials) prepare(s script) {
	for _, t := range ts {
		t.ask(s(t, 0)...)
	}
}

// sample replaces the trials' samples. The contenders take turns, in alternating order, so that a drift in the
// machine's speed touches them alike. One that has used up its budget sits out the remaining rounds.
func (ts trials) sample(rounds int, budget time.Duration, s script) {
	order, spent := slices.Clone(ts), map[*trial]time.Duration{}
	for _, t := range ts {
		t.replies = nil
	}
	for round := range rounds {
		for _, t := range order {
			if spent[t] < budget && (round < 2 || !t.quick) {
				started := time.Now()
				t.replies = append(t.replies, t.ask(s(t, round)...))
				spent[t] += time.Since(started)
			}
		}
		slices.Reverse(order)
	}
}

// once takes a single sample.
func (ts trials) once(s script) { ts.sample(1, time.Second, s) }

// warmSample is sample after one unmeasured run.
func (ts trials) warmSample(rounds int, budget time.Duration, s script) {
	ts.prepare(s)
	ts.sample(rounds, budget, func(t *trial, round int) []string { return s(t, round+1) })
}
