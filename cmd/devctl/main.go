// Devctl inspects a node's devices, gpuyard's configuration and recordings, and running jobs.
// docs/devctl.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130 // as shells report SIGINT
)

// interruptGrace is how long a command may take to tidy up after Ctrl-C. A driver call cannot be cancelled.
const interruptGrace = 3 * time.Second

func newRootCommand() *cobra.Command {
	root := newGroup(&cobra.Command{
		Use:   "devctl",
		Short: "Inspect devices, configurations, recordings and running jobs",
		Long: `Devctl inspects a node's CUDA, OpenCL and host devices, and the programs that use them through gpuyard.

Results go to standard output; errors and progress go to standard error. The exit status is 0 for success,
1 for failure, 2 for a mistake in the command line and 130 after Ctrl-C.`,
		Example: `  devctl doctor                         # does this node work?
  devctl list --config job.yaml         # which devices would the job get?
  devctl replay run.csv --memory 80GiB  # will it fit on that card?`,
		Version:       readVersion().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.SetVersionTemplate("devctl {{.Version}}\n")
	root.PersistentFlags().String(configFlag, "",
		"the configuration `FILE`, for the commands that use one (default $"+config.FileVariable+")")
	root.AddCommand(
		newTopCommand(),
		newHeapCommand(),
		newListCommand(),
		newDoctorCommand(),
		newInfoCommand(),
		newTopoCommand(),
		newBenchCommand(),
		newReplayCommand(),
		newTuneCommand(),
		newTimelineCommand(),
		newRunCommand(),
		newConfigCommand(),
		newCompletionCommand(),
		newVersionCommand(),
	)
	tightenHelp(root)
	return root
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // a second Ctrl-C ends the process at once
		time.Sleep(interruptGrace)
		os.Exit(report(nil, context.Canceled))
	})
	os.Exit(report(newRootCommand().ExecuteContextC(ctx)))
}

// report prints a command's error, and gives the exit status.
func report(cmd *cobra.Command, err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "devctl: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, ui.PaletteFor(os.Stderr).Bad("devctl:"), ui.CleanLines(err.Error()))
	if errors.As(err, &usageError{}) {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	if failure, ok := errors.AsType[startError](err); ok {
		return failure.status()
	}
	return exitFailure
}
