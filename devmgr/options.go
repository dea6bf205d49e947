package devmgr

import "log/slog"

// Option is a setting of Open that a configuration file cannot hold.
type Option func(*options)

type options struct {
	logger *slog.Logger
	faults func(DriverCall) error
}

// WithLogger sends warnings, such as that peer copies do not work, to logger rather than to slog's default one.
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// DriverCall is a call that is about to be made to a backend.
type DriverCall struct {
	Device int    // as in Info.Index
	Name   string // the method of package backend, such as "Map", "Launch" or "Poll"
}

// WithFaults is for testing how a program handles failure, most usefully on the host backend. It has inject called
// before every driver call, from many goroutines at once; inject must not call this package. If it returns an error,
// the driver call fails with it, and if that matches ErrOutOfMemory the device seems full. Calls that release or
// drain something still take effect.
func WithFaults(inject func(DriverCall) error) Option { return func(o *options) { o.faults = inject } }

// faultsOn is the driver boundary's hook for one device, or nil if there is none.
func (o options) faultsOn(device int) func(call string) error {
	if o.faults == nil {
		return nil
	}
	return func(call string) error { return o.faults(DriverCall{device, call}) }
}
