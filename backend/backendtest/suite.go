// Package backendtest checks a backend against the contract in package backend.
//
// The suite is safe on real hardware: it causes no device fault, asserts nothing about speed, and opens a gate by
// itself if a driver blocks behind it.
package backendtest

import (
	"cmp"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

const (
	hangLimit = time.Minute
	maxHangs  = 2 // then the driver itself is taken to be stuck
)

// promise is one test. It is skipped if lacks, which may be nil, gives a reason.
type promise struct {
	name  string
	check func(*rig)
	lacks func(*subject) string
}

// subject is the device under test, opened once for all promises.
type subject struct {
	driver  backend.Driver
	info    backend.DeviceInfo
	ctx     backend.Context
	program backend.Program
	hangs   int
}

// Run checks one device of a driver, in a subtest for each promise of the contract that the device's capabilities
// allow. Promises about peers also open the next device. It must not run in parallel with other tests.
func Run(t *testing.T, driver backend.Driver, ordinal int) {
	require.Less(t, ordinal, len(driver.Devices()), "the driver has no such device")
	s := &subject{driver: driver, info: driver.Devices()[ordinal]}
	t.Logf("%+v", s.info)
	s.attempt(t, func(r *rig) {
		ctx, err := driver.Open(ordinal)
		r.ok(err)
		s.ctx = ctx
		program, err := ctx.Build(Source(s.info.Backend))
		r.ok(err)
		s.program = program
	})
	if s.program == nil {
		t.FailNow()
	}
	for _, p := range slices.Concat(
		driverPromises, memoryPromises, pagePromises, copyPromises, kernelPromises, modulePromises, queuePromises,
		eventPromises, timerPromises, graphPromises, peerPromises, foreignPromises,
	) {
		t.Run(p.name, func(t *testing.T) {
			if s.hangs >= maxHangs {
				t.Skip("earlier tests hung")
			}
			if p.lacks != nil && p.lacks(s) != "" {
				t.Skip(p.lacks(s))
			}
			s.attempt(t, p.check)
		})
	}
	if s.hangs == 0 {
		s.attempt(t, func(r *rig) {
			r.ok(s.program.Close())
			r.ok(s.ctx.Close())
		})
	}
}

// attempt runs check on a goroutine that it can abandon, so that a hang is a failure with a message.
func (s *subject) attempt(t *testing.T, check func(*rig)) {
	r := &rig{subject: s, t: t}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.tidy()
		check(r)
	}()
	select {
	case <-done:
	case <-time.After(hangLimit):
		s.hangs++
		stacks := make([]byte, 32<<10)
		r.Errorf("still running after %v:\n%s", hangLimit, stacks[:runtime.Stack(stacks, true)])
		r.abandon()
	}
}

func lacksPages(s *subject) string {
	return unless(s.ctx.PageSize() > 0, "the device cannot map pages")
}

func lacksAliases(s *subject) string {
	return cmp.Or(lacksPages(s), unless(s.info.AliasesChunks, "the device maps each chunk once"))
}

func lacksHandles(s *subject) string {
	return unless(s.info.Language != backend.LanguageGo, "the device has no handles to share with other libraries")
}

func lacksGraphs(s *subject) string { return unless(s.info.Graphs, "the device has no graphs") }

func lacksUnity(s *subject) string { return unless(s.info.Unified, "the driver is not unified") }

func lacksPeer(s *subject) string {
	return unless(len(s.driver.Devices()) > 1, "the driver has one device")
}

func lacksCompiler(s *subject) string {
	return unless(s.info.Backend != backend.Host, "Go kernels are not compiled at run time")
}

// has is for a test of how a device refuses what it lacks.
func has(lacks func(*subject) string) func(*subject) string {
	return func(s *subject) string { return unless(lacks(s) != "", "the device does not lack this") }
}

func unless(able bool, reason string) string {
	if able {
		return ""
	}
	return reason
}
