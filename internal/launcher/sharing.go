package launcher

import (
	"fmt"
	"slices"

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
func mask() string {
	if i := slices.IndexFunc(masks, isSet); i >= 0 {
		return masks[i]
	}
	return ""
}

// Device is the index of this rank's device among the visible ones, which are dealt out to the ranks in turn.
func (j Job) Device(visible int) int { return j.Local % visible }

// Sharing tells how many ranks use [Job.Device], which is a GPU.
func (j Job) Sharing(visible int) Sharing {
	if j.binding != nil {
		if sharing, known := j.binding(j, visible); known {
			return sharing
		}
	}
	s := j.Dealt(visible)
	if s.Ranks > 1 && mask() != "" {
		s.Assumed = true
		s.Reason += ", and all are taken to have this rank's " + mask()
	}
	return s
}

// Dealt is the sharing when all of the node's ranks see the same devices.
func (j Job) Dealt(visible int) Sharing {
	s := Sharing{
		Ranks: divideUp(j.leastLocalSize()-j.Device(visible), visible),
		Reason: fmt.Sprintf("%s has %s on this node, and this one sees %s", j.Launcher,
			english.Plural(j.LocalSize, "rank", ""), english.Plural(visible, "device", "")),
	}
	if j.LocalSize == 0 {
		s.Reason, s.Assumed = j.Launcher+" does not say how many ranks this node has", true
	}
	return s
}

func (j Job) leastLocalSize() int { return max(j.LocalSize, j.Local+1) }

func divideUp(n, by int) int { return (n + by - 1) / by }

// fluxBinding has no variable to go by for the node's ranks, so it takes the job to be spread evenly.
func fluxBinding(j Job, visible int) (Sharing, bool) {
	if mask() != "" {
		// Flux hides all but the job's own GPUs, or the task's, and a job asks for them by the task.
		return Sharing{Ranks: 1, Reason: "Flux set " + mask() + ", and allots GPUs to each task", Assumed: true}, true
	}
	size, nodes := hint("FLUX_JOB_SIZE"), hint("FLUX_JOB_NNODES")
	if size == 0 || nodes == 0 {
		return Sharing{}, false
	}
	j.LocalSize = divideUp(size, nodes)
	s := j.Dealt(visible)
	s.Assumed = nodes > 1
	return s, true
}
