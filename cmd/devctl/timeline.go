package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/timelinepage"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/timelinetext"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/internal/outfile"
	"github.com/gpuyard/gpuyard/timeline"
)

// pageTitle comes within the first pageHead bytes of every page that timelinepage writes.
const (
	pageTitle = "<title>gpuyard timeline"
	pageHead  = 1024
)

func newTimelineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "timeline FILE...",
		Short: "Report where a recorded run's time went, and what to try",
		Long: `Timeline reads the recordings of one run, one for each rank. It says where a step's time goes,
and names the largest loss and its remedy.
Tables follow: kernels, regions, copies hidden and exposed, traffic, steps and memory.`,
		Example: `  GPUYARD_TIMELINE_FILE=run.json ./simulation
  devctl timeline run.json --html run.html
  devctl timeline run.rank*.json --min-overlap 80`,
		Args: arguments("FILE..."),
	}
	asJSON := jsonFlag(cmd)
	minOverlap := cmd.Flags().String("min-overlap", "0", "fail unless `PERCENT` of the copy time is hidden")
	pagePath := cmd.Flags().String("html", "", "also draw the run as one self-contained page, `OUT`")
	force := cmd.Flags().Bool("force", false, "replace OUT even if it is not an earlier page")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		percent, err := strconv.ParseFloat(strings.TrimSuffix(*minOverlap, "%"), 64)
		if inRange := percent >= 0 && percent <= 100; err != nil || !inRange {
			return usagef("--min-overlap is %q; give a percentage from 0 to 100", *minOverlap)
		}
		if cmd.Flags().Changed("html") {
			if err := checkPagePath(*pagePath, paths, *force); err != nil {
				return err
			}
		}
		if err := checkRankInName(paths[0]); err != nil {
			return err
		}
		var page bytes.Buffer
		report, err := withProgress(cmd, func(_ context.Context, progress func(string)) (*timeline.Report, error) {
			progress("reading " + ui.Count(len(paths), "recording"))
			traces, err := timeline.ReadFiles(paths...)
			if err != nil {
				return nil, err
			}
			progress("analysing")
			report := timeline.Analyze(traces...)
			if *pagePath == "" {
				return report, nil
			}
			progress("drawing")
			return report, timelinepage.Write(&page, traces, report)
		})
		if err == nil && *pagePath != "" {
			err = createFile(*pagePath, page.Bytes(), true)
		}
		if err == nil {
			err = showTimeline(cmd, *asJSON, report)
		}
		if err != nil {
			return err
		}
		return report.CheckOverlap(percent)
	}
	return cmd
}

func showTimeline(cmd *cobra.Command, asJSON bool, report *timeline.Report) error {
	if !asJSON {
		return timelinetext.Write(cmd.OutOrStdout(), report)
	}
	for _, warning := range timelinetext.Warnings(report) {
		warn(cmd, warning)
	}
	return ui.JSON(cmd.OutOrStdout(), report)
}

// checkRankInName explains a file that is missing because a launcher's ranks have put their numbers in its name.
func checkRankInName(path string) error {
	_, err := os.Stat(path)
	first := outfile.ForRank(path, 0)
	if _, rankErr := os.Stat(first); errors.Is(err, fs.ErrNotExist) && rankErr == nil {
		return fmt.Errorf("there is no %s, but there is %s: each rank writes a file, so give them all", path, first)
	}
	return nil
}

// checkPagePath also catches "--html run.*.json", in which the shell makes the first recording the page.
func checkPagePath(path string, inputs []string, force bool) error {
	if path == "" {
		return usagef("--html needs a file name")
	}
	existing, err := os.Stat(path)
	if err != nil || !existing.Mode().IsRegular() {
		return nil // nothing to lose, and writing reports any fault
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("--html would replace the recording %s: give the page a name of its own", input)
		}
	}
	if !force && existing.Size() != 0 && !outfile.IsStream(path) && !isPage(path) {
		return fmt.Errorf("%s exists and is not a timeline page: choose another name, or replace it with --force", path)
	}
	return nil
}

func isPage(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, pageHead))
	return bytes.HasPrefix(head, []byte("<!DOCTYPE")) && bytes.Contains(head, []byte(pageTitle))
}
