package launcher

import (
	"fmt"
	"path/filepath"
	"regexp"
)

// mpiVariables are set by launchers of MPI programs besides those that [Detect] knows, such as jsrun and aprun.
var mpiVariables = []string{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID", "ALPS_APP_PE"}

// mpiLibrary finds the file of an MPI or of UCX in a process's map of memory, as in libmpi.so.40, libmpich.so.12,
// libmpi_cray.so.12 or libucp-7f3a.so.0.
var mpiLibrary = regexp.MustCompile(
	`(?m)(/(?:.*/)?lib(?:mpi(?:ch|trampoline)?|ucp|uct)(?:[-_][^/\n]*)?\.so[.\d]*)(?: \(deleted\))?$`)

// MPI says why this process may hand its memory to MPI or UCX, in a clause that can follow "because". It is empty if
// there is no sign of either.
func MPI() string {
	for _, l := range launchers {
		if isSet(l.local) && !l.withoutMPI && !l.isBatchScript() {
			return l.local + " is set"
		}
	}
	if name := firstSet(mpiVariables...); name != "" {
		return name + " is set"
	}
	if loaded := LoadedLibraries(); len(loaded) != 0 {
		return filepath.Base(loaded[0]) + " is loaded"
	}
	return ""
}

// isBatchScript finds the process of a Slurm batch script. It has a local rank too, though nothing has launched it.
func (l launcher) isBatchScript() bool {
	return l.local == slurmLocal && isSet("SLURM_JOB_ID") && !isSet("SLURM_STEP_ID")
}

// gpuSigns are the variables by which a job is given GPUs, each with the values that mean at least one.
var gpuSigns = []struct {
	variables []string
	pattern   string
	// needsRank is for variables that are also set where no job runs: in the shell that salloc starts on a login node,
	// or in a user's profile.
	needsRank bool
}{
	{[]string{"SLURM_GPUS_ON_NODE"}, `^[1-9]`, false},
	{[]string{"SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}, `^\d`, false},
	{[]string{"SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_NODE"}, `(^|:)[1-9]\d*(,|$)`, true},
	{[]string{"SLURM_TRES_PER_TASK"}, `\bgres[/:]gpu\b[^,]*[:=][1-9]\d*(,|$)`, true},
	{masks, `^(\d|GPU-|MIG-)`, true}, // -1 and Slurm's NoDevFiles hide every GPU on purpose
}

// ExpectedGPUs quotes a variable that gives this process's job a GPU on this node. It is empty if none does.
func ExpectedGPUs() string {
	_, err := Detect()
	for _, sign := range gpuSigns {
		for _, name := range sign.variables {
			if (err == nil || !sign.needsRank) && regexp.MustCompile(sign.pattern).MatchString(variable(name)) {
				return fmt.Sprintf("%s is %.60q", name, variable(name))
			}
		}
	}
	return ""
}
