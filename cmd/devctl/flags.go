package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/selection"
)

const configFlag = "config"

// jsonFlag adds --json.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, for scripts")
}

// configPath is the configuration's file, or empty if there is none.
func configPath(cmd *cobra.Command) string {
	if flag := cmd.Flag(configFlag); flag.Changed {
		return flag.Value.String()
	}
	return os.Getenv(config.FileVariable)
}

// loadJobConfig reads the configuration as a job would.
func loadJobConfig(cmd *cobra.Command) (config.Config, error) {
	cfg, err := config.Load(configPath(cmd))
	if err != nil && configPath(cmd) != "" && !cmd.Flag(configFlag).Changed {
		err = fmt.Errorf("%w\n(%s names the file)", err, config.FileVariable)
	}
	return cfg, err
}

// loadConfig leaves out the job's recordings, which Open would replace.
func loadConfig(cmd *cobra.Command) (config.Config, error) {
	cfg, err := loadJobConfig(cmd)
	cfg.Pool.Log, cfg.Timeline.File = "", ""
	return cfg, err
}

// deviceValue is a flag that names one device.
type deviceValue struct{ selector *config.Selector }

// deviceFlag adds --device.
func deviceFlag(cmd *cobra.Command, usage string) *deviceValue {
	v := &deviceValue{}
	cmd.Flags().Var(v, "device", usage)
	return v
}

func (v *deviceValue) Type() string { return "DEVICE" }

func (v *deviceValue) String() string {
	if v.selector == nil {
		return ""
	}
	return v.selector.String()
}

func (v *deviceValue) Set(text string) error {
	selector, err := config.ParseSelector(text)
	v.selector = &selector
	return err
}

// loadConfig selects the device, if one was named, in place of the configuration's own.
func (v *deviceValue) loadConfig(cmd *cobra.Command) (config.Config, error) {
	cfg, err := loadConfig(cmd)
	if v.selector != nil {
		cfg = selection.Replace(cfg, *v.selector)
	}
	return cfg, err
}

// parseBytes reads a size that is neither a share nor 0.
func parseBytes(text string) (int64, error) {
	size, err := config.ParseSize(text)
	if err == nil && (size.IsShare() || size.Of(0) <= 0) {
		err = errors.New("give a number of bytes above 0, such as 80GiB")
	}
	return size.Of(0), err
}
