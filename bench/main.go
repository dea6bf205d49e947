// Bench measures gpuyard, through its public API, against its peers on the same workloads in one run.
//
//	go build -o build/bench ./bench
//	build/bench --traces DIR --json results.json
//
// Every contender is a child process that answers requests, one at a time, so that samples interleave and a crash or a
// hang loses only one figure. The peers are C++ programs, which are compiled on the machine that is measured.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

type options struct {
	backends   []string
	only       *regexp.Regexp
	library    string
	traces     string
	json       string
	work       string
	cpuProfile string
	timeout    time.Duration
	seed       int
	quick      bool
	list       bool
	worker     string
}

func main() {
	o, err := parseFlags(os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		return
	case err != nil:
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	case o.worker != "":
		err = serve(o, os.Stdin, os.Stdout)
	default:
		err = run(o, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	backend := flags.String("backend", "both", "cuda, opencl, both or host")
	only := flags.String("only", "", "measure only the rows whose names match this `regexp`")
	flags.StringVar(&o.traces, "traces", "", "a `directory` of allocation traces (*.csv) to replay")
	flags.StringVar(&o.library, "library", "", "also measure the C library that is installed under this `prefix`")
	flags.StringVar(&o.json, "json", "", "also write the rows to this `file`, as they come")
	flags.StringVar(&o.work, "work", "", "the `directory` that keeps the compiled peers (default: in the user's cache)")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "profile gpuyard into `file`.cuda, file.opencl or file.host")
	flags.DurationVar(&o.timeout, "timeout", 20*time.Second, "give up on a contender that takes this long to answer")
	flags.IntVar(&o.seed, "seed", 1, "vary mixed, particles, mesh and phases")
	flags.BoolVar(&o.quick, "quick", false, "shrink the workloads, to check the harness; the figures mean little")
	flags.BoolVar(&o.list, "list", false, "print the rows' names and measure nothing")
	flags.StringVar(&o.worker, "worker", "", "be gpuyard's contender on this `backend`, as bench starts itself")
	if err = flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	switch *backend {
	case "both":
		o.backends = []string{config.BackendCUDA, config.BackendOpenCL}
	case config.BackendCUDA, config.BackendOpenCL, config.BackendHost:
		o.backends = []string{*backend}
	default:
		return o, fmt.Errorf("--backend is %q, not cuda, opencl, both or host", *backend)
	}
	if o.only, err = regexp.Compile(*only); err != nil {
		return o, fmt.Errorf("--only: %w", err)
	}
	if o.work == "" && o.worker == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return o, fmt.Errorf("give --work a directory: %w", err)
		}
		o.work = filepath.Join(cache, "gpuyard", "bench")
	}
	// The contenders run in another directory.
	if o.cpuProfile != "" {
		if o.cpuProfile, err = filepath.Abs(o.cpuProfile); err != nil {
			return o, err
		}
	}
	o.work, err = filepath.Abs(o.work)
	return o, err
}
