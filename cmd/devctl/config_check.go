package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/config"
)

func newConfigCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a file, and print the configuration that results",
		Long: `Check prints the defaults as FILE and the GPUYARD_* variables override them, or else every problem,
with its line. It loads no driver, so the devices need not exist here; 'devctl list' and 'devctl doctor' check
those. FILE defaults to --config.`,
		Example: "  devctl config check job.yaml\n  GPUYARD_POOL_MAX=4GiB devctl config check job.yaml --json",
		Args:    arguments("[FILE]"),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := configPath(cmd)
		if len(args) != 0 {
			if cmd.Flag(configFlag).Changed && path != args[0] {
				return usagef("give the file once: as FILE or with --config")
			}
			path = args[0]
		}
		if path == "" {
			return usagef("missing argument FILE")
		}
		cfg, err := config.Load(path)
		if err != nil {
			return err
		}
		for _, warning := range cfg.Warnings() {
			warn(cmd, warning)
		}
		if *asJSON {
			return ui.JSON(cmd.OutOrStdout(), cfg)
		}
		var text strings.Builder
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if err := encoder.Encode(cfg); err != nil {
			return err
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), ui.CleanLines(text.String()))
		return err
	}
	return cmd
}
