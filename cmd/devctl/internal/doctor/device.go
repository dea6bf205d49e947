package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/load"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/node"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// checkDevice gives the device a manager of its own, so that one that cannot open hides nothing about the others.
func (r *Report) checkDevice(ctx context.Context, cfg config.Config, d devmgr.Info, progress func(string)) {
	name := node.Name(d)
	r.checkCompany(d)
	cfg = node.Only(cfg, d)
	cfg.Kernels = config.Kernels{Cache: config.CacheOff} // a cached binary would hide a broken compiler
	progress(name + ": open")
	abilities, err := node.Abilities(cfg, d)
	var manager *devmgr.Manager
	if err == nil {
		manager, err = devmgr.Open(cfg)
	}
	if err != nil {
		r.addError(name, Failed, fmt.Errorf("open: %w", cause(err)), fixFor(err))
		return
	}
	t := trial{device: manager.Devices()[0], language: abilities.Language}
	r.checkRoom(manager.Devices())
	step, err := t.run(ctx, func(step string) { progress(name + ": " + step) })
	if err == nil || errors.Is(err, errLoopCut) {
		if err := t.time(ctx); err != nil {
			r.addError(name+" clock", Remark, cause(err), "a newer driver may have a clock; all else works without one")
		}
	}
	if closeErr := errors.Join(t.buffers.Free(), manager.Close()); err == nil {
		step, err = "close", closeErr
	}
	if err != nil {
		r.addError(name, Failed, fmt.Errorf("%s: %w", step, cause(err)), fixFor(err))
		return
	}
	r.add(name, OK, fmt.Sprintf("%s, %s: allocates, copies, compiles and launches", d.Name, ui.Bytes(d.Memory)), "")
}

func fixFor(err error) string {
	if errors.Is(err, errLoopCut) {
		return "use another device; on a CPU, PoCL (pocl-opencl-icd) has no such limit"
	}
	if errors.Is(err, devmgr.ErrOutOfMemory) {
		return "lower pool.initial or pinned.initial, or stop the processes that hold the memory"
	}
	return ""
}

// checkCompany runs before this process has a context of its own.
func (r *Report) checkCompany(d devmgr.Info) {
	if d.Exclusive {
		r.add(node.Name(d)+" mode", Remark, "the compute mode is not DEFAULT, so processes cannot share the device",
			"run one process on it, or share it through MPS")
	}
	var others []string
	for _, p := range load.Of(d).Processes {
		others = append(others, fmt.Sprintf("%d (%s)", p.PID, cmp.Or(p.Name, "name hidden")))
	}
	if len(others) != 0 {
		r.add(node.Name(d)+" users", Remark, "other processes use the device: "+strings.Join(others, ", "), "")
	}
}

// checkRoom takes the logical devices that one physical device is split into.
func (r *Report) checkRoom(parts []*devmgr.Device) {
	var limit, reserved int64
	for _, part := range parts {
		pool := part.Stats().Device
		limit, reserved = limit+pool.Limit, reserved+pool.Reserved
	}
	available, err := parts[0].AvailableMemory()
	if err == nil && available >= 0 && limit > available+reserved {
		r.add(node.Name(parts[0].Info())+" memory", Remark,
			fmt.Sprintf("pool.max is %s and only %s is free now", ui.Bytes(limit), ui.Bytes(available+reserved)),
			"a job that needs more must wait for the device's other users, or select another")
	}
}
