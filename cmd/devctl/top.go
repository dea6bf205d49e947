package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/internal/inspection"
)

const minTopInterval = 10 * time.Millisecond

func newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch the pace, load and memory of running jobs",
		Long: `Top shows each device of each of your processes on this node that has called inspect.Serve.

  LIVE      device memory in buffers that are not freed
  RESERVED  held from the driver
  WAITING   freed, but still in use by a queue, an export or a graph
  LARGEST   the largest request that fits with no driver call
  PINNED    pinned host memory in buffers that are not freed
  HIT       the share of the interval's allocations that needed no driver call; "-" if there were none
  CALLS/S   driver calls per second
  DEPTH     commands not known to be complete, on all queues
  BUSY      the share of the interval in which a queue of the device had work, and was not waiting for another
  STEPS/S   calls of Manager.Step per second

On a terminal it redraws until q or Ctrl-C. When piped it prints a table for each interval, or with --json a line.`,
		Example: `  devctl top
  devctl top --interval 100ms
  devctl top --once --json | jq '.processes[].devices[].live_bytes'`,
		Args: arguments(),
	}
	asJSON := jsonFlag(cmd)
	once := cmd.Flags().Bool("once", false, "measure for one interval, print and exit")
	interval := cmd.Flags().Duration("interval", time.Second, "time between samples, such as 100ms or 5s")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < minTopInterval {
			return usagef("--interval is %v, and must be at least %v", *interval, minTopInterval)
		}
		out := cmd.OutOrStdout()
		if terminal, ok := out.(*os.File); ok && ui.IsTerminal(terminal) && !*once && !*asJSON {
			return runTopScreen(cmd.Context(), terminal, *interval)
		}
		printer := topPrinter{out: out, remarks: cmd.ErrOrStderr(), asJSON: *asJSON, once: *once}
		return printer.run(cmd.Context(), *interval)
	}
	return cmd
}

// topPrinter prints samples one after another.
type topPrinter struct {
	out, remarks io.Writer
	asJSON, once bool
	remarked     string // so that a state that lasts is told once
}

func (p *topPrinter) run(ctx context.Context, interval time.Duration) error {
	first := true
	for sample := range topSamples(ctx, interval) {
		if first && len(sample.Processes) != 0 { // rates need a second one
			first = false
			continue
		}
		first = false
		if err := p.print(sample); err != nil || p.once {
			return err
		}
	}
	return ctx.Err()
}

func (p *topPrinter) print(sample topSample) error {
	if remarks := strings.Join(sample.remarks(), "\n"); remarks != p.remarked {
		if p.remarked = remarks; remarks != "" {
			fmt.Fprintln(p.remarks, remarks)
		}
	}
	switch {
	case p.asJSON && p.once:
		return ui.JSON(p.out, sample)
	case p.asJSON:
		return writeJSONLine(p.out, sample)
	case len(sample.Processes) == 0:
		return nil
	}
	text := topTable(sample, ui.Columns(p.out)).Text(ui.PaletteFor(p.out))
	if !p.once {
		text += "\n"
	}
	_, err := io.WriteString(p.out, text)
	return err
}

func writeJSONLine(w io.Writer, sample topSample) error {
	var indented, line bytes.Buffer
	if err := ui.JSON(&indented, sample); err != nil {
		return err
	}
	if err := json.Compact(&line, indented.Bytes()); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, &line)
	return err
}

// whereJobsAreSought ends a message about a job that was not found.
func whereJobsAreSought() string {
	return "A job shows once it calls inspect.Serve, if it has your user, node and XDG_RUNTIME_DIR or TMPDIR. " +
		"Looked in " + ui.Clean(strings.Join(inspection.Directories(), " and ")) + "."
}
