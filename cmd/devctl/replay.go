package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/replay"
	"github.com/gpuyard/gpuyard/internal/trace"
)

const maxPasses = 100_000

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay TRACE",
		Short: "Run an allocation trace through the pool: does it fit, and how fast?",
		Long: fmt.Sprintf(`Replay runs a trace on the first selected device, with a queue for each of up to %d streams.
TRACE is a CSV file, or - for standard input, with one of these headers:

  op,id,size,stream                       events, as pool.log records them
  id,lower,upper,size                     lifetimes
  Thread,Time,Action,Pointer,Size,Stream  a log of the RAPIDS Memory Manager

It fails if the trace does not fit, or the failed request at which a log ends. With --memory it simulates a card
of that size, and needs neither the card nor the memory.
It writes neither pool.log nor timeline.file.`, replay.MaxQueues),
		Example: `  devctl replay run.csv
  devctl replay run.csv --memory 80GiB
  GPUYARD_POOL_GROWTH=slabs devctl replay run.csv --device cuda:1 --json`,
		Args: arguments("TRACE"),
	}
	asJSON := jsonFlag(cmd)
	device := deviceFlag(cmd, "replay on this device, such as cuda:1")
	memory := cmd.Flags().String("memory", "", "simulate a card with `SIZE` bytes, of which the pool gets pool.max")
	passes := cmd.Flags().Int("passes", 10, "replay `N` times; the third and later passes are warm")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *passes < 1 || *passes > maxPasses {
			return usagef("--passes is %d; give 1 to %d", *passes, maxPasses)
		}
		cfg, err := replayConfig(cmd, device, *memory)
		if err != nil {
			return err
		}
		r, err := withProgress(cmd, func(ctx context.Context, progress func(string)) (replay.Result, error) {
			t, err := readTrace(cmd, args[0], progress)
			if err != nil {
				return replay.Result{}, err
			}
			return replay.Run(ctx, cfg, t, *passes, progress)
		})
		if err != nil {
			return err
		}
		warnOfGaps(cmd, "", r.Summary)
		if err := show(cmd, *asJSON, r, replayText); err != nil || r.Fits {
			return err
		}
		where := fmt.Sprintf("event %d of %d in pass %d", r.Failure.Event, r.Events, r.Failure.Pass)
		if r.Failure.Line != 0 {
			where = fmt.Sprintf("the request on line %d, which ended the logged run", r.Failure.Line)
		}
		err = fmt.Errorf("the trace does not fit: at %s, %s", where, r.Failure.Message)
		if r.Device.Backend == config.BackendHost && *memory == "" {
			err = fmt.Errorf("%w\n(a host device has host.memory; --memory tries another size)", err)
		}
		return err
	}
	return cmd
}

func replayConfig(cmd *cobra.Command, device *deviceValue, memory string) (config.Config, error) {
	if !cmd.Flags().Changed("memory") {
		return device.loadConfig(cmd)
	}
	bytes, err := parseBytes(memory)
	if err != nil {
		return config.Config{}, usagef("--memory: %w", err)
	}
	if device.selector != nil {
		return config.Config{}, usagef("--memory simulates a device, so it cannot go with --device")
	}
	cfg, err := loadConfig(cmd)
	return replay.Simulate(cfg, config.Bytes(bytes)), err
}

func readTrace(cmd *cobra.Command, path string, progress func(string)) (trace.Trace, error) {
	progress("reading " + path)
	if path == "-" {
		return trace.Read(cmd.InOrStdin(), "standard input")
	}
	return trace.ReadFile(path)
}

// warnOfGaps begins each warning with prefix.
func warnOfGaps(cmd *cobra.Command, prefix string, s replay.Summary) {
	if s.Events == 0 {
		warn(cmd, prefix+"the trace has no events")
	}
	if s.Truncated {
		warn(cmd, prefix+"the trace is truncated: it ends part-way through a row, and the run may have needed more")
	}
	if s.Skipped != 0 {
		warn(cmd, prefix+fmt.Sprintf("skipped %s that gave no event", ui.Count(s.Skipped, "row")))
	}
	if s.Streams > replay.MaxQueues {
		warn(cmd, prefix+fmt.Sprintf("the trace's %d streams share %d queues", s.Streams, replay.MaxQueues))
	}
}

func replayText(r replay.Result, palette ui.Palette) string {
	reserved := func(bytes int64) string {
		if r.PeakLive == 0 {
			return ui.Bytes(bytes)
		}
		return fmt.Sprintf("%s (%.3f times peak live)", ui.Bytes(bytes), float64(bytes)/float64(r.PeakLive))
	}
	t := ui.NewTable()
	t.Row("Trace", fmt.Sprintf("%s, %s, %s (%s format)",
		ui.Count(r.Events, "event"), ui.Count(r.Buffers, "buffer"), ui.Count(r.Streams, "stream"), r.Format))
	t.Row("Device", fmt.Sprintf("%s, %s", r.Device, ui.Bytes(r.Device.Memory)))
	t.Row("Pool limit", ui.Bytes(r.Limit))
	fits := yesOrNo(r.Fits)
	if r.Fits && slices.ContainsFunc(r.LoggedFailures, func(f replay.LoggedFailure) bool { return f.Fatal }) {
		fits = "so far: the logged run ended at a failed request, and may have needed more"
	}
	t.Row("Fits", fits)
	addLoggedFailures(t, r.LoggedFailures)
	t.Row("Peak live", ui.Bytes(r.PeakLive))
	if !r.Fits {
		return t.Text(palette)
	}
	t.Row("Peak reserved", reserved(r.PeakReserved))
	if len(r.Passes) > 1 {
		t.Row("  when repeated", reserved(r.WarmPeakReserved))
	}
	t.Row("Alloc + Free", ui.Nanoseconds(r.NsPerPair))
	t.Row("Driver calls", callsByPass(r.Passes))
	return t.Text(palette)
}

// addLoggedFailures shows the last few, since a program that spills its memory and tries again may log thousands.
func addLoggedFailures(t *ui.Table, failures []replay.LoggedFailure) {
	const shown = 3
	if hidden := len(failures) - shown; hidden > 0 {
		t.Row("Failed in the log", ui.Count(hidden, "earlier request")+" (--json has all)")
		failures = failures[hidden:]
	}
	for _, f := range failures {
		verdict := "it would not fit here"
		if f.Fits {
			verdict = "it would fit here"
		}
		t.Row("Failed in the log", fmt.Sprintf("line %d asked for %s with %s live; %s",
			f.Line, ui.Bytes(f.Requested), ui.Bytes(f.Live), verdict))
	}
}

// callsByPass joins neighbouring passes that made as many calls.
func callsByPass(passes []replay.Pass) (text string) {
	const shown = 6
	for first, runs := 0, 0; first < len(passes); runs++ {
		if runs == shown {
			return text + ", ... (--json has every pass)"
		} else if runs != 0 {
			text += ", "
		}
		end := first + 1
		for end < len(passes) && passes[end].DriverCalls == passes[first].DriverCalls {
			end++
		}
		if end-first == 1 {
			text += fmt.Sprintf("%d in pass %d", passes[first].DriverCalls, end)
		} else {
			text += fmt.Sprintf("%d in each of passes %d to %d", passes[first].DriverCalls, first+1, end)
		}
		first = end
	}
	return text
}
