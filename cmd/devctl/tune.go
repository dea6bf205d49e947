package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/internal/replay"
)

func newTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune LOG...",
		Short: "Find the smallest pool that serves a run's allocation logs without growing",
		Long: `Tune prints, as YAML, the smallest pool.initial and pool.max with which no LOG asks the driver for memory
after start-up, and proves them by replaying each. It needs no GPU. Give it the log of every device and rank of a run.
A LOG is any trace that 'devctl replay' reads.

It heeds the configuration's pool.growth and split. The figures leave no margin: a job whose queues hold freed
buffers for long, or whose sizes vary between runs, needs a higher pool.max.`,
		Example: `  GPUYARD_POOL_LOG=run.csv ./simulation
  devctl tune run*.csv > pool.yaml
  devctl replay run.device0.csv --config pool.yaml`,
		Args: arguments("LOG..."),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		tuning, err := withProgress(cmd, func(ctx context.Context, progress func(string)) (replay.Tuning, error) {
			logs := make([]replay.Log, len(args))
			for i, path := range args {
				t, err := readTrace(cmd, path, progress)
				if err != nil {
					return replay.Tuning{}, err
				}
				logs[i] = replay.Log{Path: path, Trace: t}
			}
			return replay.Tune(ctx, cfg, logs, progress)
		})
		if err != nil {
			return err
		}
		for _, l := range tuning.Logs {
			warnOfGaps(cmd, l.Path+": ", l.Summary)
			if l.FatalRequest != 0 {
				warn(cmd, fmt.Sprintf("%s: the run ended at a failed request for %s; the pool serves that, but the "+
					"run may have needed more", l.Path, ui.Bytes(l.FatalRequest)))
			}
			if l.SurvivedRequest != 0 {
				warn(cmd, fmt.Sprintf("%s: the run went on after a failed request for %s; the pool does not "+
					"allow for that", l.Path, ui.Bytes(l.SurvivedRequest)))
			}
		}
		return show(cmd, *asJSON, tuning, tuningText)
	}
	return cmd
}

func tuningText(t replay.Tuning, _ ui.Palette) string {
	var text string
	for _, l := range t.Logs {
		text += fmt.Sprintf("# Replayed with no growth: %+q, %s, with a peak of %s live.\n",
			l.Path, ui.Count(l.Events, "event"), ui.Bytes(l.PeakLive))
	}
	if !t.Exhaustive {
		text += fmt.Sprintf("# %s less is too little; not every smaller size was tried.\n", ui.Bytes(replay.Step))
	}
	if t.Split > 1 {
		text += fmt.Sprintf("# Each of the %d logical devices gets enough for any one log.\nsplit: %[1]d\n", t.Split)
	}
	return text + t.Pool.YAML()
}
