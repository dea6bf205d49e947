package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/inspection"
)

func TestTopRatesCoverOnlyTheInterval(t *testing.T) {
	at := func(uptime time.Duration, calls, allocations, misses int64) inspection.Reply {
		return inspection.Reply{Uptime: uptime, Devices: []inspection.Device{{
			Stats: devmgr.Stats{
				DriverCalls: calls, Device: devmgr.PoolStats{Allocations: allocations, Misses: misses},
			},
			Queues: []devmgr.QueueStats{{Depth: 3}, {Depth: 4}},
		}}}
	}
	earlier := at(time.Second, 100, 10, 10)
	first := topDevices(inspection.Reply{}, earlier)[0]
	assert.Nil(t, first.CallRate)
	assert.Nil(t, first.HitRate)
	assert.EqualValues(t, 7, first.QueueDepth)

	busy := topDevices(earlier, at(3*time.Second, 700, 1010, 11))[0]
	assert.Equal(t, new(300.0), busy.CallRate)
	assert.Equal(t, new(0.999), busy.HitRate)
	assert.Equal(t, "99%", hitCell(busy).full)

	idle := topDevices(earlier, at(2*time.Second, 100, 10, 10))[0]
	assert.Equal(t, new(0.0), idle.CallRate)
	assert.Nil(t, idle.HitRate)
}

func TestTopGivesThePaceAndLeavesOutItsOwnDriverCalls(t *testing.T) {
	at := func(uptime time.Duration, steps, calls int64, looks inspection.Looks) inspection.Reply {
		return inspection.Reply{
			Uptime: uptime, Steps: steps,
			Devices: []inspection.Device{{Stats: devmgr.Stats{DriverCalls: calls}, Looks: looks}},
		}
	}
	earlier := at(time.Second, 10, 100, inspection.Looks{All: 10, Busy: 10, DriverCalls: 20})
	now := at(3*time.Second, 15, 700, inspection.Looks{All: 210, Busy: 60, DriverCalls: 420})
	assert.Equal(t, new(2.5), stepRate(earlier, now))
	assert.Nil(t, stepRate(inspection.Reply{}, now))
	device := topDevices(earlier, now)[0]
	assert.Equal(t, []*float64{new(0.25), new(100.0)}, []*float64{device.Busy, device.CallRate})

	released := at(3*time.Second, 0, 700, inspection.Looks{})
	assert.Nil(t, stepRate(earlier, released))
	assert.Nil(t, topDevices(earlier, released)[0].Busy)
}

func crowdedTopSample(command string) topSample {
	device := topDevice{
		Backend: "cuda", Name: "A card\x1b[2J", HitRate: new(1.0), CallRate: new(123456.0), QueueDepth: 12,
		Busy:      new(0.97),
		PoolStats: devmgr.PoolStats{Live: 60 << 30, Reserved: 64 << 30, Waiting: 300 << 20, LargestFree: 3 << 30},
		Queues:    []devmgr.QueueStats{{Name: "halo\n", Failed: true}},
	}
	return topSample{Processes: []topProcess{
		{PID: 4000000, Command: command, Rank: new(1023), StepRate: new(2500.0), Devices: []topDevice{device, device}},
		{PID: 4000001, Problem: "no\x1banswer"},
	}}
}

func TestTopKeepsEveryFigureAt80Columns(t *testing.T) {
	lines := strings.Split(topTable(crowdedTopSample("simulation"), 80).Text(ui.Palette{}), "\n")
	assert.Subset(t, strings.Fields(lines[1]),
		[]string{"4000000", "1023", "2500", "97%", "60G", "64G", "300M", "3G", "100%", "123456", "12"})
}

func TestTopFitsAnyTerminalAndKeepsNamesAsText(t *testing.T) {
	sample := crowdedTopSample("流体\x1b]0;title\a simulation\xff")
	for columns := 1; columns < 180; columns++ {
		for _, rows := range []int{1, 2, 5, 1000} {
			lines := topScreen{title: "top", sample: &sample, columns: columns, rows: rows}.lines()
			require.LessOrEqual(t, len(lines), rows)
			for _, line := range lines {
				wide := strings.Count(line, "流") + strings.Count(line, "体")
				require.LessOrEqual(t, len([]rune(line))+wide, columns, line)
				require.Equal(t, ui.Clean(line), line)
			}
		}
	}
	assert.Contains(t, topTable(sample, math.MaxInt).Text(ui.Palette{}), `流体\x1b]0;title\a simulation\xff`)
	assert.Contains(t, sample.remarks(), `process 4000000: device 0: queue "halo\n" has failed`)
}
