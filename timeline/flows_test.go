package timeline

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWaitHasAFlowFromItsCauseInWhateverOrderTheyCome(t *testing.T) {
	numbered := func(s Span, name string, seq uint64) Span { s.Name, s.Seq = name, seq; return s }
	awaiting := func(s Span, name string, seq uint64) Span { s.Name, s.Awaited = name, Point{0, 0, seq}; return s }
	spans := []Span{
		awaiting(on(0, KindHostWait, 1*us, 21*us), "before its cause", 2),
		numbered(on(0, KindKernel, 1*us, 10*us), "first", 1),
		numbered(on(0, KindKernel, 10*us, 20*us), "second", 2),
		numbered(on(0, KindKernel, 20*us, 30*us), "third", 5),
		awaiting(on(0, KindWait, 2*us, 9*us).onDevice(1), "on a clock that is behind", 1),
		awaiting(on(0, KindWait, 9*us, 22*us).onDevice(1), "between two numbers", 4),
		awaiting(on(0, KindWait, 22*us, 31*us).onDevice(1), "past the last number", 6),
	}
	content := record(t, testHeader, spans...)
	assert.Equal(t, spans, mustRead(t, string(content)).Spans)

	var file struct {
		TraceEvents []struct {
			Ph, Name     string
			Pid, Tid, ID int
			Ts, Dur      float64
		}
	}
	require.NoError(t, json.Unmarshal(content, &file))
	arrows, began := map[int]string{}, map[int]float64{}
	for _, flow := range file.TraceEvents {
		if flow.Ph != "s" && flow.Ph != "f" {
			continue
		}
		assert.GreaterOrEqual(t, flow.Ts, began[flow.ID], "viewers drop a flow that runs backwards")
		began[flow.ID] = flow.Ts
		for _, s := range file.TraceEvents {
			if s.Ph == "X" && s.Pid == flow.Pid && s.Tid == flow.Tid && s.Ts < flow.Ts && flow.Ts < s.Ts+s.Dur {
				arrows[flow.ID] += fmt.Sprintf("%s:%s;", flow.Ph, s.Name)
			}
		}
	}
	assert.Equal(t, map[int]string{
		1: "s:second;f:before its cause;", 2: "s:first;f:on a clock that is behind;",
		3: "s:second;f:between two numbers;", 4: "s:third;f:past the last number;",
	}, arrows)
}
