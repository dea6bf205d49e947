// Package doctor finds out whether the devices that a configuration selects work, and if not, why.
package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/node"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// Status is the outcome of a check.
type Status string

// The outcomes.
const (
	OK     Status = "ok"
	Remark Status = "remark" // worth knowing, but what is selected works
	Failed Status = "failed"
)

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"` // what was found, or the cause
	Fix    string `json:"fix"`    // empty if there is none, or the cause holds it
}

// Report is every finding, in the order of the checks.
type Report struct {
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
}

// Patient is a configuration as it was loaded.
type Patient struct {
	Config config.Config
	Path   string // empty if there is no file
	Err    error  // from loading it
}

// Examine checks the configuration and the drivers, then each selected device on its own, and blocks meanwhile.
func Examine(ctx context.Context, p Patient, progress func(string)) Report {
	var r Report
	cfg := p.Config
	switch {
	case p.Err != nil:
		r.add("config", Failed, p.Err.Error(), "correct the configuration; devctl config init prints a commented one")
		cfg = config.Default()
	case p.Path == "":
		r.add("config", OK, "no file: the defaults and any GPUYARD_* variables", "")
	default:
		r.add("config", OK, p.Path, "")
	}
	for _, warning := range cfg.Warnings() {
		r.add("config value", Remark, warning, "")
	}
	progress("loading the drivers")
	listing, err := devmgr.List(cfg)
	if r.checkDrivers(cfg, listing) && p.Err == nil && r.checkSelection(listing, err) {
		r.checkRank(cfg)
		for _, d := range node.Selected(listing) {
			r.checkDevice(ctx, cfg, d, progress)
		}
		if cfg.Copy.Route == config.RoutePeer && r.Failures() == 0 {
			r.checkPeers(ctx, cfg, progress)
		}
	}
	r.OK = r.Failures() == 0
	return r
}

// Failures counts the checks that failed.
func (r Report) Failures() (n int) {
	for _, c := range r.Checks {
		if c.Status == Failed {
			n++
		}
	}
	return n
}

func (r *Report) add(name string, status Status, detail, fix string) {
	r.Checks = append(r.Checks, Check{name, status, detail, fix})
}

// addError sets a backend's hint apart as the fix.
func (r *Report) addError(name string, status Status, err error, fix string) {
	detail := err.Error()
	if fault := (*backend.Error)(nil); errors.As(err, &fault) && fault.Hint != "" {
		detail, fix = strings.Replace(detail, "; "+fault.Hint, "", 1), fault.Hint
	}
	r.add(name, status, detail, fix)
}

// cause leaves out the call and the device, which a check's name gives.
func cause(err error) error {
	if call := (*devmgr.Error)(nil); errors.As(err, &call) {
		return call.Err
	}
	return err
}

func (r *Report) checkSelection(listing devmgr.Listing, err error) (usable bool) {
	selected := node.Selected(listing)
	if err != nil {
		fix := "change devices or backend; devctl list shows what there is"
		if errors.Is(err, config.ErrNoRank) {
			fix = "run devctl under mpirun or srun, as the job is run, or name a device with --device"
		} else if len(selected) != 0 {
			fix = "change that setting; a share, such as pool.max: 90%, fits any device"
		}
		r.addError("selection", Failed, cause(err), fix)
		return false
	}
	var names []string
	for _, d := range selected {
		names = append(names, node.Name(d))
	}
	found := []string{strings.Join(names, ", ")}
	for _, note := range listing.Notes {
		if !slices.ContainsFunc(listing.Backends, func(b devmgr.BackendStatus) bool { return b.Problem == note }) {
			found = append(found, note)
		}
	}
	r.add("selection", OK, strings.Join(found, "; "), "")
	return true
}

func (r *Report) checkPeers(ctx context.Context, cfg config.Config, progress func(string)) {
	if _, err := node.Survey(ctx, cfg, false, progress); err != nil {
		r.addError("routes", Failed, cause(err), "")
		return
	}
	r.add("routes", OK, "no pair of devices needs staging", "")
}
