package launcher

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// Sharing says how many of a node's ranks use the device of one of them.
type Sharing struct {
	Ranks   int    // at least 1
	Reason  string // a clause that can follow "because"
	Assumed bool   // the variables allow another answer
}

// masks are the variables with which launchers and wrapper scripts hide devices from a process.
var masks = []string{
	"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK",
}

// mask names a variable that hides devices from this process, or is empty.
func mask() string { return firstSet(masks...) }

// Device is the index of this rank's device, or run of devices, among so many that are dealt out to the ranks in turn.
func (j Job) Device(visible int) int { return j.Local % visible }

// Sharing tells how many ranks use this rank's GPUs, if each takes so many, as far as the variables show.
func (j Job) Sharing(visible, each int) Sharing {
	if j.launcher.binding != nil {
		if sharing, known := j.launcher.binding(j, visible, each); known {
			return sharing
		}
	}
	s := j.Dealt(visible, each)
	if j.LocalRanks() > 1 && mask() != "" {
		s.Assumed = true
		s.Reason += ", and all are taken to have this rank's " + mask()
	}
	return s
}

// Dealt is the sharing when all of the node's ranks see the same devices.
func (j Job) Dealt(visible, each int) Sharing {
	runs := visible / each
	s := Sharing{
		Ranks: divideUp(j.LocalRanks()-j.Device(runs), runs),
		Reason: fmt.Sprintf("%s has %s on this node, and this one sees %s", j.Launcher,
			english.Plural(j.LocalSize, "rank", ""), english.Plural(visible, "device", "")),
	}
	if j.LocalSize == 0 {
		s.Reason, s.Assumed = j.Launcher+" does not say how many ranks this node has", true
	}
	return s
}

func divideUp(n, by int) int { return (n + by - 1) / by }

// fluxLocalSize takes the job to be spread evenly, since Flux has no variable for the node's ranks. It returns 0 if it
// cannot.
func fluxLocalSize() int {
	if nodes := hint("FLUX_JOB_NNODES"); nodes > 0 {
		return divideUp(hint("FLUX_JOB_SIZE"), nodes)
	}
	return 0
}

func fluxBinding(j Job, visible, each int) (Sharing, bool) {
	if mask() != "" {
		// Flux hides all but the job's own GPUs, or the task's, and a job asks for them by the task.
		return Sharing{Ranks: 1, Reason: "Flux set " + mask() + ", and allots GPUs to each task", Assumed: true}, true
	}
	j.LocalSize = fluxLocalSize()
	s := j.Dealt(visible, each)
	s.Assumed = s.Assumed || hint("FLUX_JOB_NNODES") > 1
	return s, true
}
