package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/internal/inspection"
)

const (
	heapPatience = 5 * time.Second
	sitesAdvice  = "set pool.sites: true in its configuration, or start it with GPUYARD_POOL_SITES=true"
)

func newHeapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "heap PID -o FILE",
		Short: "Save a running job's device memory by call site, for go tool pprof",
		Long: `Heap saves where a running job allocated its buffers, as a pprof profile. The job must have called
inspect.Serve. Without pool.sites, only the buffers that it named with SetName are shown.

The default view, inuse_space, is live device memory. The others are inuse_objects, alloc_space and alloc_objects,
and the same four after "pinned_" for pinned host memory. Samples are labelled by memory, device, manager and name.`,
		Example: `  GPUYARD_POOL_SITES=true ./simulation &
  devctl heap $! -o heap.pb.gz
  go tool pprof -top heap.pb.gz
  go tool pprof -top -sample_index=pinned_inuse_space heap.pb.gz`,
		Args: arguments("PID"),
	}
	output := cmd.Flags().StringP("output", "o", "", "the profile to write, such as heap.pb.gz")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pid, err := strconv.Atoi(args[0])
		if err != nil || pid <= 0 {
			return usagef("PID is %q, not a process number; 'devctl top --once' lists them", args[0])
		}
		if *output == "" {
			return usagef("missing -o FILE")
		}
		return saveHeap(cmd.Context(), pid, *output, cmd.ErrOrStderr())
	}
	return cmd
}

// managerSites is the reply of one of a process's managers.
type managerSites struct {
	inspection.Reply
	manager int
}

func saveHeap(ctx context.Context, pid int, path string, remarks io.Writer) error {
	managers, err := askForSites(ctx, pid, remarks)
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := heapProfile(managers).Write(&encoded); err != nil {
		return err
	}
	if err := createFile(path, encoded.Bytes(), true); err != nil {
		return err
	}
	fmt.Fprintf(remarks, "Wrote %s: %s. Read it with 'go tool pprof -top'.\n", ui.Clean(path), describeLive(managers))
	return nil
}

// askForSites gives at least one manager, or an error.
func askForSites(ctx context.Context, pid int, remarks io.Writer) (managers []managerSites, err error) {
	ctx, cancel := context.WithTimeout(ctx, heapPatience)
	defer cancel()
	sockets, searchErr := inspection.Find()
	var without []int
	for _, socket := range sockets {
		if socket.PID != pid {
			continue
		}
		switch reply, err := socket.Ask(ctx, inspection.TopicSites); {
		case errors.Is(err, inspection.ErrGone):
		case err != nil:
			return nil, fmt.Errorf("process %d: %w", pid, err)
		case !slices.ContainsFunc(reply.Devices, func(d inspection.Device) bool { return d.Sites != nil }):
			without = append(without, socket.Manager)
		default:
			if managers = append(managers, managerSites{reply, socket.Manager}); hasOnlyNames(reply) {
				fmt.Fprintf(remarks, "Manager %d shows only its named buffers; for all, %s.\n",
					socket.Manager, sitesAdvice)
			}
		}
	}
	switch {
	case len(managers) == 0 && len(without) == 0:
		return nil, errors.Join(fmt.Errorf("process %d was not found. %s", pid, whereJobsAreSought()), searchErr)
	case len(managers) == 0:
		return nil, fmt.Errorf("process %d does not record call sites; %s", pid, sitesAdvice)
	}
	for _, manager := range without {
		fmt.Fprintf(remarks, "Manager %d is left out, since it does not record call sites; %s.\n", manager, sitesAdvice)
	}
	return managers, nil
}

func hasOnlyNames(reply inspection.Reply) bool {
	return slices.ContainsFunc(reply.Devices, func(d inspection.Device) bool {
		return len(d.Sites) != 0 && d.Sites[0].Stack == nil
	})
}

func describeLive(managers []managerSites) string {
	pinned := map[bool]int64{}
	for _, m := range managers {
		for _, d := range m.Devices {
			for _, site := range d.Sites {
				pinned[site.Pinned] += site.Live
			}
		}
	}
	return fmt.Sprintf("%s of device memory and %s of pinned memory are live", ui.Bytes(pinned[false]),
		ui.Bytes(pinned[true]))
}
