package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gpuyard/gpuyard/backend/host"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/launcher"
	"github.com/gpuyard/gpuyard/internal/outfile"
)

// settingPrefix begins the variables that preload/c/process.c reads. They are no interface for users.
const settingPrefix = "GPUYARD_RUN_"

// librarySettings reduces the configuration to numbers and paths, so that the library parses no YAML.
func librarySettings(cfg config.Config, zero bool) (map[string]string, error) {
	job, err := launcher.Detect()
	if err != nil && !errors.Is(err, launcher.ErrNone) {
		return nil, err
	}
	settings := map[string]string{}
	set := func(name string, value int64) { settings[name] = strconv.FormatInt(value, 10) }
	if err == nil {
		set("RANK", int64(job.Rank)+1)
		launch, _ := launcher.DetectLaunch() // the job's size is only a label in the timeline
		set("RANKS", int64(launch.Most))
	}
	if zero {
		set("ZERO", 1)
	}
	set("SPANS", int64(cfg.Timeline.Spans))

	// Only the library learns the size of each device.
	const million, card = 1_000_000, 1_000_000 << 20
	if limit := cfg.Pool.Max; limit.IsShare() {
		set("POOL_MILLIONTHS", limit.Of(card)/(card/million)/int64(max(cfg.RanksPerDevice, 1)))
	} else {
		set("POOL_BYTES", limit.Of(0))
	}
	pinned := cfg.Pinned.Max.Of(host.TotalMemory())
	if cfg.Pinned.Max.IsShare() {
		pinned /= int64(job.LocalRanks())
	}
	set("PINNED_BYTES", pinned)

	for _, file := range []struct{ setting, key, pattern, device string }{
		{"LOG", "pool.log", cfg.Pool.Log, "0"}, {"TIMELINE", "the timeline", cfg.Timeline.File, "all"},
	} {
		if file.pattern == "" || file.pattern == "off" {
			continue
		}
		pattern, now, err := prepareOutput(file.pattern, file.device)
		if err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", file.key, err)
		}
		settings[file.setting] = pattern
		set(file.setting+"_SINCE", now)
	}
	return settings, nil
}

// prepareOutput finds out, before a long run, that a file can be made, and removes an earlier run's. It gives the name
// with the rank filled in, and the time by the clock of the file's system. By that time the processes of this run tell
// each other's files from old ones.
func prepareOutput(pattern, device string) (_ string, now int64, err error) {
	// The program may change its directory.
	if pattern, err = filepath.Abs(pattern); err != nil {
		return "", 0, err
	}
	// A pipe's reader would take the closing of a trial for the end.
	if info, err := os.Stat(pattern); err == nil && info.Mode()&os.ModeNamedPipe != 0 || outfile.IsStream(pattern) {
		return pattern, 0, nil
	}
	// If the name is taken, the library will say so.
	file, rank, err := outfile.Create(outfile.Name{Pattern: pattern, Device: device}, func(string) {})
	if err != nil {
		return "", 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return "", 0, err
	}
	if link, err := os.Lstat(file.Name()); err == nil && link.Mode().IsRegular() && !outfile.IsStream(file.Name()) {
		if err = os.Remove(file.Name()); err != nil {
			return "", 0, err
		}
	}
	return outfile.ForRank(pattern, rank), info.ModTime().UnixNano(), nil
}
