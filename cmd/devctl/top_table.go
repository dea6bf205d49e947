package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
)

const (
	noFigure        = "-"
	terseCommandMax = 8
)

// topCell is a cell as it reads at leisure, and where room is short.
type topCell struct{ full, terse string }

func plainCell(text string) topCell { return topCell{text, text} }

// topColumn has a heading as ui.NewTable takes it, and either of the two ways to fill a cell.
type topColumn struct {
	heading topCell
	process func(topProcess) topCell
	device  func(topDevice) topCell
}

var topColumns = []topColumn{
	{heading: plainCell(">PID"), process: func(p topProcess) topCell { return plainCell(strconv.Itoa(p.PID)) }},
	{heading: plainCell(">MGR"), process: func(p topProcess) topCell { return plainCell(strconv.Itoa(p.Manager)) }},
	{heading: plainCell(">RANK"), process: rankCell},
	{heading: topCell{"COMMAND", "CMD"}, process: commandCell},
	{heading: plainCell(">DEV"), device: func(d topDevice) topCell { return plainCell(strconv.Itoa(d.Index)) }},
	{heading: plainCell("ON"), device: func(d topDevice) topCell {
		return plainCell(fmt.Sprintf("%s:%d", d.Backend, d.Ordinal))
	}},
	{heading: plainCell(">LIVE"), device: func(d topDevice) topCell { return bytesCell(d.Live) }},
	{heading: topCell{">RESERVED", ">RSVD"}, device: func(d topDevice) topCell { return bytesCell(d.Reserved) }},
	{heading: topCell{">WAITING", ">WAIT"}, device: func(d topDevice) topCell { return bytesCell(d.Waiting) }},
	{heading: topCell{">LARGEST", ">LRGST"}, device: func(d topDevice) topCell { return bytesCell(d.LargestFree) }},
	{heading: plainCell(">PINNED"), device: func(d topDevice) topCell { return bytesCell(d.Pinned.Live) }},
	{heading: plainCell(">HIT"), device: hitCell},
	{heading: plainCell(">CALLS/S"), device: callsCell},
	{heading: plainCell(">DEPTH"), device: func(d topDevice) topCell { return plainCell(fmt.Sprint(d.QueueDepth)) }},
	{heading: plainCell(">BUSY"), device: busyCell},
	{heading: topCell{">STEPS/S", ">STP/S"}, process: stepsCell},
	{heading: plainCell("NAME"), device: func(d topDevice) topCell { return plainCell(d.Name) }},
}

// topEconomies are the steps that narrow the table, in order: a column to drop, or beTerse.
var topEconomies = []string{
	"NAME", ">PINNED", beTerse, ">DEV", "ON", "COMMAND", ">LARGEST", ">WAITING", ">DEPTH", ">CALLS/S", ">HIT",
	">RANK", ">RESERVED", ">STEPS/S", ">BUSY",
}

const beTerse = "be terse"

// topTable lays a sample out within so many columns, if it can.
func topTable(sample topSample, room int) *ui.Table {
	columns, terse := slices.Clone(topColumns), false
	drop := func(heading string) {
		columns = slices.DeleteFunc(columns, func(c topColumn) bool { return c.heading.full == heading })
	}
	if !slices.ContainsFunc(sample.Processes, func(p topProcess) bool { return p.Manager != 0 }) {
		drop(">MGR")
	}
	if !slices.ContainsFunc(sample.Processes, func(p topProcess) bool { return p.Rank != nil }) {
		drop(">RANK")
	}
	table := layOutTop(sample, columns, terse)
	for _, economy := range topEconomies {
		if table.Width() <= room {
			break
		}
		if economy == ">DEV" && slices.ContainsFunc(sample.Processes, hasSeveralDevices) {
			continue // nothing else tells their rows apart
		}
		drop(economy)
		terse = terse || economy == beTerse
		table = layOutTop(sample, columns, terse)
	}
	return table
}

func hasSeveralDevices(p topProcess) bool { return len(p.Devices) > 1 }

func layOutTop(sample topSample, columns []topColumn, terse bool) *ui.Table {
	row := func(fill func(topColumn) topCell) []string {
		cells := make([]string, len(columns))
		for i, column := range columns {
			if cell := fill(column); terse {
				cells[i] = cell.terse
			} else {
				cells[i] = cell.full
			}
		}
		return cells
	}
	table := ui.NewTable(row(func(c topColumn) topCell { return c.heading })...)
	for _, p := range sample.Processes {
		for i := range max(len(p.Devices), 1) { // a process that does not answer still has a row
			table.Row(row(func(c topColumn) topCell {
				switch {
				case c.process != nil:
					return c.process(p)
				case len(p.Devices) == 0:
					return plainCell(noFigure)
				}
				return c.device(p.Devices[i])
			})...)
		}
	}
	return table
}

func rankCell(p topProcess) topCell {
	if p.Rank == nil {
		return plainCell(noFigure)
	}
	return plainCell(strconv.Itoa(*p.Rank))
}

func commandCell(p topProcess) topCell {
	if p.Command == "" {
		return plainCell(noFigure)
	}
	name := ui.Clean(p.Command)
	return topCell{name, ansi.Truncate(name, terseCommandMax, "+")}
}

var terseUnits = strings.NewReplacer(" ", "", "iB", "")

func bytesCell(n int64) topCell { return topCell{ui.Bytes(n), terseUnits.Replace(ui.Bytes(n))} }

// hitCell rounds down, so that 100% means that there was no miss.
func hitCell(d topDevice) topCell {
	if d.HitRate == nil {
		return plainCell(noFigure)
	}
	const slack = 1e-9 // for shares such as 0.29, which fall just short when multiplied
	return plainCell(fmt.Sprintf("%.0f%%", math.Floor(*d.HitRate*100+slack)))
}

func stepsCell(p topProcess) topCell {
	if p.StepRate == nil {
		return plainCell(noFigure)
	}
	return plainCell(ui.Figure(*p.StepRate))
}

func busyCell(d topDevice) topCell {
	if d.Busy == nil {
		return plainCell(noFigure)
	}
	return plainCell(fmt.Sprintf("%.0f%%", *d.Busy*100))
}

func callsCell(d topDevice) topCell {
	if d.CallRate == nil {
		return plainCell(noFigure)
	}
	return plainCell(fmt.Sprintf("%.0f", *d.CallRate))
}
