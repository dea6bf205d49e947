// Package launcher reads a process's place in a parallel job from the variables that the job's launcher set. Where
// they leave in doubt which ranks share a card, the ranks compare their cards.
package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// ErrNone is what [Detect]'s error matches when no launcher started the process.
var ErrNone = errors.New("config: no local rank in the environment")

// launcher describes one launcher by its variables.
type launcher struct {
	name   string
	marker string   // must be set too, where others also set the local rank's variable
	rank   []string // in the whole job; the first that is set counts
	local  string   // the rank on this node
	size   []string // of the whole job; likewise
	job    []string // together, tell the job from others that run at the same time
	// localSize gives the number of ranks on this node. Where no variable does, countLocal works it out, or gives 0.
	localSize  string
	countLocal func() int
	// guessLocal estimates that number, for a launcher that never tells it.
	guessLocal func() int
	// binding knows how the launcher gives devices to ranks. Without it, all of a node's ranks see the same devices.
	binding func(job Job, visible, each int) (Sharing, bool)
	// starts is the local rank's variable of a launcher that this one starts, with one process on each node.
	starts string
	// withoutMPI means that the launcher cannot start an MPI job.
	withoutMPI bool
	// libraries are the names of the MPI that goes with the launcher, if only one does.
	libraries []string
}

const (
	fluxLocal  = "FLUX_TASK_LOCAL_ID"
	slurmLocal = "SLURM_LOCALID"
	palsLocal  = "PALS_LOCAL_RANKID"
)

// launchers has the innermost first, since a rank inherits the variables of every launcher above it.
var launchers = []launcher{
	{
		name: "torchrun", marker: "TORCHELASTIC_RUN_ID", rank: []string{"RANK"}, size: []string{"WORLD_SIZE"},
		job:   []string{"MASTER_ADDR", "MASTER_PORT"},
		local: "LOCAL_RANK", localSize: "LOCAL_WORLD_SIZE", withoutMPI: true,
	},
	{
		name: "Open MPI", rank: []string{"OMPI_COMM_WORLD_RANK"}, job: []string{"PMIX_NAMESPACE"},
		size: []string{"OMPI_COMM_WORLD_SIZE"}, libraries: openMPILibraries,
		local: "OMPI_COMM_WORLD_LOCAL_RANK", localSize: "OMPI_COMM_WORLD_LOCAL_SIZE", starts: fluxLocal,
	},
	{
		name: "MVAPICH", rank: []string{"MV2_COMM_WORLD_RANK", "PMI_RANK"},
		size: []string{"MV2_COMM_WORLD_SIZE", "PMI_SIZE"}, libraries: mpichLibraries,
		local: "MV2_COMM_WORLD_LOCAL_RANK", localSize: "MV2_COMM_WORLD_LOCAL_SIZE", starts: fluxLocal,
	},
	{
		name: "MPICH or Intel MPI", rank: []string{"PMI_RANK", "PMI_ID", "PMIX_RANK"},
		size: []string{"PMI_SIZE"}, libraries: mpichLibraries,
		local: "MPI_LOCALRANKID", localSize: "MPI_LOCALNRANKS", starts: fluxLocal,
	},
	{
		name: "Flux", rank: []string{"FLUX_TASK_RANK"}, size: []string{"FLUX_JOB_SIZE"}, job: []string{"FLUX_JOB_ID"},
		local: fluxLocal, guessLocal: fluxLocalSize, binding: fluxBinding,
	},
	// On a Cray, srun sets PALS's ranks too, but not its size. So PALS without a size comes after Slurm.
	{
		name: "Cray PALS", marker: "PALS_LOCAL_SIZE", rank: []string{"PALS_RANKID"}, job: []string{"PALS_APID"},
		local: palsLocal, localSize: "PALS_LOCAL_SIZE", size: []string{"PMI_SIZE"}, libraries: crayLibraries,
	},
	{
		name: "Slurm", rank: []string{"SLURM_PROCID"}, job: []string{"SLURM_JOB_ID", "SLURM_STEP_ID"},
		size:  []string{"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"},
		local: slurmLocal, countLocal: slurmLocalSize, binding: slurmBinding,
	},
	{
		name: "Cray PALS", rank: []string{"PALS_RANKID"}, job: []string{"PALS_APID"},
		local: palsLocal, localSize: "PMI_LOCAL_SIZE", size: []string{"PMI_SIZE"}, libraries: crayLibraries,
	},
}

// Job is a process's place under its innermost launcher.
type Job struct {
	Launcher  string // as a message would name it
	Variable  string // the variable that gave Local
	Rank      int    // equal to Local if the launcher does not say
	Local     int
	LocalSize int // 0 if the launcher does not say

	launcher launcher
}

// LocalRanks is the best count that there is of the node's ranks. It is 1 for the zero Job.
func (j Job) LocalRanks() int {
	ranks := max(j.LocalSize, j.Local+1)
	if j.launcher.guessLocal != nil {
		ranks = max(ranks, j.launcher.guessLocal())
	}
	return ranks
}

// Detect finds the innermost launcher. A rank that is not a number is an error, and no reason to try another launcher.
func Detect() (Job, error) {
	var tried []string
	for _, l := range launchers {
		if !isSet(l.local) || l.marker != "" && !isSet(l.marker) {
			if l.marker == "" {
				tried = append(tried, l.local)
			}
			continue
		}
		if job, err := l.read(); err != nil || job.LocalSize != 1 || !isSet(l.starts) {
			return job, err
		}
	}
	return Job{}, fmt.Errorf("%w: none of %s is set; start the program with mpirun or srun, or another launcher",
		ErrNone, strings.Join(tried, ", "))
}

func (l launcher) read() (Job, error) {
	local, localErr := number(0, l.local)
	size, sizeErr := number(0, l.localSize)
	rank, rankErr := number(local, l.rank...)
	if err := errors.Join(localErr, sizeErr, rankErr); err != nil {
		return Job{}, err
	}
	if size > 0 && local >= size {
		return Job{}, fmt.Errorf("config: %s is %d, yet %s is only %d", l.local, local, l.localSize, size)
	}
	// A count that does not fit this process is that of a whole allocation, or of another step.
	if l.countLocal != nil {
		if count := l.countLocal(); count > local {
			size = count
		}
	}
	return Job{Launcher: l.name, Variable: l.local, Rank: rank, Local: local, LocalSize: size, launcher: l}, nil
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func isSet(name string) bool { return variable(name) != "" }

// firstSet names the first of the variables that is set, or is empty.
func firstSet(names ...string) string {
	if i := slices.IndexFunc(names, isSet); i >= 0 {
		return names[i]
	}
	return ""
}

// number reads the first of the variables that is set.
func number(fallback int, names ...string) (int, error) {
	name := firstSet(names...)
	if name == "" {
		return fallback, nil
	}
	n, err := strconv.ParseUint(variable(name), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("config: %s is %.40q, which is not a whole number from 0 up", name, variable(name))
	}
	return int(n), nil
}

// hint reads a count that only refines a choice. It gives 0 for one that is absent or garbled.
func hint(name string) int {
	n, _ := number(0, name)
	return n
}
