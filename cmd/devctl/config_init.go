package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/configs"
	"github.com/gpuyard/gpuyard/internal/outfile"
)

type writtenConfig struct {
	Preset string `json:"preset"`
	File   string `json:"file"` // empty if none was written
	YAML   string `json:"yaml"`
}

func newConfigInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init [FILE]",
		Short:   "Write a commented configuration to start from",
		Long:    "Init writes a commented configuration to FILE, which must not exist yet, or else to standard output.",
		Example: "  devctl config init job.yaml\n  devctl config init --preset mpi-rank | less",
		Args:    arguments("[FILE]"),
	}
	asJSON := jsonFlag(cmd)
	preset := cmd.Flags().String("preset", "default", "start from `NAME`: "+strings.Join(configs.Names(), ", "))
	force := cmd.Flags().Bool("force", false, "replace FILE if it exists")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("preset",
		cobra.FixedCompletions(configs.Names(), cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, err := configs.File(*preset)
		if err != nil {
			return usageError{err}
		}
		written := writtenConfig{Preset: *preset, YAML: string(text)}
		if len(args) != 0 && args[0] != "-" {
			written.File = args[0]
			if err := createFile(written.File, text, *force); err != nil {
				return err
			}
		}
		return show(cmd, *asJSON, written, func(w writtenConfig, _ ui.Palette) string {
			if w.File == "" {
				return w.YAML
			}
			return fmt.Sprintf("wrote the %s configuration to %s\n", w.Preset, ui.Clean(w.File))
		})
	}
	return cmd
}

// createFile refuses a file that exists, unless told to replace it.
func createFile(path string, content []byte, replace bool) error {
	open := outfile.Replace
	if !replace {
		open = func(path string) (*os.File, error) {
			return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		}
	}
	file, err := open(path)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists: choose another name, or replace it with --force", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
