package launcher

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// slurmOptions are the variables in which Slurm repeats an option that binds GPUs to tasks. Which are set depends on
// the version, and on whether srun or the allocation had the option. A pattern with a group finds the number of tasks
// that each GPU is offered to; the others find options that give each task GPUs of its own.
var slurmOptions = []struct{ variable, pattern string }{
	{"SLURM_TRES_BIND", `\bgpu:(?:verbose,)?single:([1-9]\d{0,8})\b`},
	{"SLURM_GPU_BIND", `\bsingle:([1-9]\d{0,8})\b`},
	{"SLURM_NTASKS_PER_GPU", `^([1-9]\d{0,8})$`},
	{"SLURM_NTASKS_PER_TRES", `^([1-9]\d{0,8})$`},
	{"SLURM_GPUS_PER_TASK", `[1-9]`},
	{"SLURM_TRES_PER_TASK", `\bgres[/:]gpu\b`},
	{"SLURM_TRES_BIND", `\bgpu:(?:verbose,)?per_task:`},
	{"SLURM_GPU_BIND", `\bper_task:`},
}

// slurmBinding goes by the options if Slurm repeats them. A bare srun often does not, but it counts the step's GPUs on
// the node, and a task that sees fewer has been bound.
func slurmBinding(j Job, visible, each int) (Sharing, bool) {
	size, onNode, even := j.LocalRanks(), hint("SLURM_GPUS_ON_NODE"), 1
	if onNode > 0 {
		even = divideUp(size*each, onNode)
	}
	for _, option := range slurmOptions {
		value := variable(option.variable)
		if match := regexp.MustCompile(option.pattern).FindStringSubmatch(value); match != nil {
			s := Sharing{Ranks: 1, Reason: fmt.Sprintf("%s is %q", option.variable, value)}
			if len(match) > 1 {
				tasks, _ := strconv.Atoi(match[1]) // the pattern admits only numbers
				s.Ranks = min(max(tasks, even), size)
			}
			return s, true
		}
	}
	const fixedPlaces = `\b(map|mask)_gpu:`
	switch {
	case strings.Count(variable("SLURM_STEP_GPUS"), ",") >= visible:
		return Sharing{}, false // the task sees fewer than Slurm gave it, so a script has chosen among them
	case onNode > visible:
		reason := fmt.Sprintf("Slurm binds tasks to this node's %d GPUs, and has %d here", onNode, size)
		return Sharing{Ranks: even, Reason: reason, Assumed: true}, true
	case onNode == visible:
		return j.Dealt(visible, each), true
	case regexp.MustCompile(fixedPlaces).MatchString(variable("SLURM_GPU_BIND") + " " + variable("SLURM_TRES_BIND")):
		return Sharing{Ranks: even, Reason: "Slurm binds tasks to GPUs by a list", Assumed: true}, true
	}
	return Sharing{}, false
}

// slurmLocalSize finds this node in the job step's task counts, where "4(x2),3" means nodes of 4, 4 and 3 tasks. It
// returns 0 if it cannot.
func slurmLocalSize() int {
	node, err := number(0, "SLURM_NODEID")
	if err != nil {
		return 0
	}
	for group := range strings.SplitSeq(variable("SLURM_STEP_TASKS_PER_NODE"), ",") {
		tasksText, nodesText, repeated := strings.Cut(strings.TrimSuffix(group, ")"), "(x")
		if !repeated {
			nodesText = "1"
		}
		tasks, tasksErr := strconv.Atoi(tasksText)
		nodes, nodesErr := strconv.Atoi(nodesText)
		if tasksErr != nil || nodesErr != nil {
			return 0
		}
		if node -= nodes; node < 0 {
			return tasks
		}
	}
	return 0
}
