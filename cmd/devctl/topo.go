package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/node"
	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
)

func newTopoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topo",
		Short: "Show how the selected devices are connected, and how copies travel",
		Long: `Topo opens the selected devices and shows each one's PCI link and NUMA node. For each pair it shows the
nearest thing that they share on the PCI bus, and the route that a copy takes: local (within one card), peer
(straight across, proved with a test pattern) or staged (through pinned host memory).`,
		Example: "  devctl topo\n  devctl topo --measure\n  GPUYARD_COPY_ROUTE=staged devctl topo --measure --json",
		Args:    arguments(),
	}
	asJSON := jsonFlag(cmd)
	measure := cmd.Flags().Bool("measure", false, "time copies to and from the host, and each way between devices")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		topology, err := withProgress(cmd, func(ctx context.Context, progress func(string)) (node.Topology, error) {
			return node.Survey(ctx, cfg, *measure, progress)
		})
		if err != nil {
			return err
		}
		return show(cmd, *asJSON, topology, topologyText)
	}
	return cmd
}

func topologyText(t node.Topology, palette ui.Palette) string {
	// ifMeasured gives the cells of the columns that only a measurement fills.
	ifMeasured := func(cells ...string) []string {
		if t.Devices[0].Upload == nil {
			return nil
		}
		return cells
	}
	devices := ui.NewTable(append([]string{">#", "DEVICE", "NAME", "PCI", "LINK", "NUMA", "CPUS"},
		ifMeasured(">UPLOAD", ">DOWNLOAD")...)...)
	for _, d := range t.Devices {
		devices.Row(append([]string{
			fmt.Sprint(d.Index), node.Name(d.Info), d.Name, orDash(d.PCI), orDash(linkText(d.Link)),
			orDash(numaText(d.NUMANode)), orDash(d.Link.CPUs),
		}, ifMeasured(rateText(d.Upload), rateText(d.Download))...)...)
	}
	if len(t.Pairs) == 0 {
		return devices.Text(palette) + remarks("One device is selected, so there are no pairs.")
	}
	pairs := ui.NewTable(append([]string{">FROM", ">TO", "SHARE", "ROUTE"}, ifMeasured(">BANDWIDTH")...)...)
	for _, p := range t.Pairs {
		pairs.Row(append([]string{fmt.Sprint(p.From), fmt.Sprint(p.To), orDash(string(p.Distance)), string(p.Route)},
			ifMeasured(rateText(p.Bandwidth))...)...)
	}
	return devices.Text(palette) + "\n" + pairs.Text(palette)
}

func rateText(bytesPerSecond *float64) string {
	if bytesPerSecond == nil {
		return ""
	}
	return ui.Bandwidth(*bytesPerSecond)
}
