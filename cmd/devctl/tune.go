package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/replay"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
)

func newTuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune LOG",
		Short: "Find the smallest pool that serves an allocation log without growing",
		Long: `Tune prints, as YAML, the smallest pool.initial and pool.max with which LOG asks the driver for no memory
after start-up, and proves them by replaying it. It needs no GPU. LOG is any trace that 'devctl replay' reads.

It heeds the configuration's pool.growth and split. The figures leave no margin: a job whose queues hold freed
buffers for long, or whose sizes vary between runs, needs a higher pool.max.`,
		Example: `  GPUYARD_POOL_LOG=run.csv ./simulation
  devctl tune run.csv > pool.yaml
  devctl replay run.csv --config pool.yaml`,
		Args: arguments("LOG"),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		tuning, err := withProgress(cmd, func(ctx context.Context, progress func(string)) (replay.Tuning, error) {
			t, err := readTrace(cmd, args[0], progress)
			if err != nil {
				return replay.Tuning{}, err
			}
			return replay.Tune(ctx, cfg, t, progress)
		})
		if err != nil {
			return err
		}
		warnOfGaps(cmd, tuning.Summary)
		return show(cmd, *asJSON, tuning, tuningText)
	}
	return cmd
}

func tuningText(t replay.Tuning, _ ui.Palette) string {
	text := fmt.Sprintf("# Replayed with no growth: %s, with a peak of %s live.\n",
		ui.Count(t.Events, "event"), ui.Bytes(t.PeakLive))
	if !t.Exhaustive {
		text += fmt.Sprintf("# %s less is too little; not every smaller size was tried.\n", ui.Bytes(replay.Step))
	}
	if t.Split > 1 {
		text += fmt.Sprintf("# Each of the %d logical devices gets enough for the log.\nsplit: %[1]d\n", t.Split)
	}
	return text + t.Pool.YAML()
}
