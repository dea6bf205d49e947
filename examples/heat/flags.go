package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/gpuyard/gpuyard/config"
)

const (
	maxSize  = 1 << 14   // keeps the index of a cell in its plane within the kernel's int
	maxSteps = 1_000_000 // beyond this, a step changes a float32 by little more than its rounding
)

// ParseFlags reads the command line, and gives the problem and the name of the configuration file. As package flag
// does, it exits with status 2 if the command line is wrong.
func ParseFlags() (p Problem, configFile string) {
	size := flag.Int("size", 96, "`cells` along each side of the cube")
	steps := flag.Int("steps", 200, "`number` of time steps")
	flag.StringVar(&configFile, "config", os.Getenv(config.FileVariable),
		"configuration `file`, in place of $"+config.FileVariable)
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		refuse(fmt.Sprintf("unexpected argument %q", flag.Arg(0)))
	case *size < 2 || *size > maxSize:
		refuse(fmt.Sprintf("--size is %d; it must be from 2 to %d", *size, maxSize))
	case *steps < 1 || *steps > maxSteps:
		refuse(fmt.Sprintf("--steps is %d; it must be from 1 to %d", *steps, maxSteps))
	}
	return NewProblem(*size, *steps), configFile
}

func refuse(problem string) {
	fmt.Fprintln(os.Stderr, problem)
	flag.Usage()
	os.Exit(2)
}
