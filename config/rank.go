package config

import "github.com/gpuyard/gpuyard/internal/launcher"

// ErrNoRank is what [DetectRank]'s error matches when no launcher started the process.
var ErrNoRank = launcher.ErrNone

// Rank is a process's place in a parallel job.
type Rank struct {
	Local     int    // among the job's processes on this node, from 0
	LocalSize int    // how many of those there are, or 0 if the launcher does not say
	Global    int    // among all the job's processes; equal to Local if the launcher does not say
	Variable  string // the environment variable that gave Local
}

// DetectRank reads this process's rank from the variables of torchrun, Open MPI, MVAPICH, MPICH, Intel MPI, Flux, Cray
// PALS or Slurm. If one launcher runs inside another, the innermost gives the rank. A value that is not a number is an
// error. If no launcher is found, the error matches [ErrNoRank].
func DetectRank() (Rank, error) {
	job, err := launcher.Detect()
	return Rank{Local: job.Local, LocalSize: job.LocalSize, Global: job.Rank, Variable: job.Variable}, err
}
