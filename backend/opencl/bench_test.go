//go:build cgo && linux

package opencl

import (
	"encoding/binary"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
)

// batch is how many steps are submitted between waits for the queue, in Go and in C.
const batch = 1000

// baseline gives the nanoseconds of each step of testdata/baseline.c on the device.
func baseline(b *testing.B, device, source string) map[string]float64 {
	program := compileC(b, "testdata/baseline.c", "-ldl")
	output, err := exec.Command(program, device, strconv.Itoa(batch), source).CombinedOutput()
	require.NoError(b, err, "%s", output)
	b.Logf("C on %s, ns:\n%s", device, output)
	times := map[string]float64{}
	for line := range strings.Lines(string(output)) {
		name, ns := "", 0.0
		if _, err := fmt.Sscan(line, &name, &ns); err == nil {
			times[name] = ns
		}
	}
	return times
}

// five is a launch of testdata/five.cl. Each variant has other values for all five arguments.
func (r *rig) five(k backend.Kernel, variant uint64) *backend.Launch {
	l := &backend.Launch{Kernel: k, Dims: 1, Groups: [3]int{1, 1, 1}, Group: [3]int{64, 1, 1}}
	slab := r.zeroes(3 * 4096)
	for i := range int64(3) {
		l.Args = append(l.Args, backend.Arg{Kind: backend.ArgBuffer, Ref: windowOf(slab, i*4096, 256), Size: 256})
	}
	for _, value := range []uint64{0x40000000 + variant, 64 - variant} {
		l.Args = append(l.Args, backend.Arg{Kind: backend.ArgValue, At: len(l.Values), Size: 4})
		l.Values = binary.LittleEndian.AppendUint64(l.Values, value)
	}
	return l
}

// BenchmarkCommands runs on the first device. Each result has the time of its counterpart in C, and the ratio to it.
func BenchmarkCommands(b *testing.B) {
	source, err := sources.ReadFile("testdata/five.cl")
	require.NoError(b, err)
	inC := baseline(b, load(b).Devices()[0].Name, string(source))
	r := open(b, chosen(b))
	q, k, e := r.queue, r.kernelOf(backend.Source{Text: string(source)}, "five"), r.event()
	launches := []*backend.Launch{r.five(k, 0), r.five(k, 1)}
	timers := make([]backend.Timer, batch)
	for i := range timers {
		timers[i] = r.timer()
	}
	launch := func(int) error { return q.Launch(launches[0]) }
	for _, bench := range []struct {
		name, peer string
		step       func(i int) error
	}{
		{"Launch", "Launch", launch},
		{"LaunchWithNewArguments", "Launch", func(i int) error { return q.Launch(launches[i%2]) }},
		{"Record", "Record", func(int) error { return q.Record(e) }},
		{"LaunchAndRecord", "LaunchAndRecord", func(i int) error { r.ok(launch(i)); return q.Record(e) }},
		{"Poll", "Poll", func(int) error { _, err := r.Poll(e); return err }},
		{"TimedLaunch", "ProfiledLaunchWithEvent", func(i int) error { q.Time(timers[i]); return launch(i) }},
		{"LaunchAfterTiming", "Launch", launch},
	} {
		b.Run(bench.name, func(b *testing.B) {
			step := func(i int) {
				err := bench.step(i % batch)
				if err == nil && i%batch == batch-1 {
					err = q.Finish()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			for i := range batch {
				step(i)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				step(i)
			}
			require.NoError(b, q.Finish())
			b.ReportMetric(inC[bench.peer], "C-ns/op")
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/inC[bench.peer], "x-C")
		})
	}
}

// BenchmarkTimers shows how well the first device's times fit the host's: lead is from submission to the timer's start
// and lag from its end to the return of Finish, so both should be small and positive. A gate's span is 0 if the driver
// keeps no times for markers.
func BenchmarkTimers(b *testing.B) {
	r := open(b, chosen(b))
	timer, churn := r.timer(), backendtest.Churn(r.kernel("churn"), r.zeroes(4), 1<<16)
	for name, command := range map[string]func() error{
		"Launch": func() error { return r.queue.Launch(churn) },
		"Gate":   func() error { r.ok(r.queue.Gate()); return r.queue.OpenGate() },
	} {
		r.ok(command())
		r.ok(r.queue.Finish())
		b.Run(name, func(b *testing.B) {
			var lead, span, lag float64
			for b.Loop() {
				r.ok(r.SyncClock())
				r.queue.Time(timer)
				before := backend.Now()
				r.ok(command())
				r.ok(r.queue.Finish())
				after := backend.Now()
				start, end := r.span(timer)
				lead, span, lag = lead+float64(start-before), span+float64(end-start), lag+float64(after-end)
			}
			b.ReportMetric(lead/float64(b.N), "lead-ns")
			b.ReportMetric(span/float64(b.N), "span-ns")
			b.ReportMetric(lag/float64(b.N), "lag-ns")
		})
	}
}

// BenchmarkPinnedCopy shows whether the first device's driver takes pinned memory for page-locked.
func BenchmarkPinnedCopy(b *testing.B) {
	const size = 128 << 20
	r := open(b, chosen(b))
	pinned, err := r.AllocPinned(size)
	r.ok(err)
	r.afterWork(func() error { return r.Free(pinned) })
	host, device, pageable := backendtest.Whole(pinned), r.zeroes(size), make([]byte, size)
	for name, command := range map[string]func() error{
		"Upload":         func() error { return r.queue.Copy(device, host, backend.Linear(size)) },
		"Download":       func() error { return r.queue.Copy(host, device, backend.Linear(size)) },
		"PageableUpload": func() error { return r.queue.Write(device, pageable) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				require.NoError(b, command())
				require.NoError(b, r.queue.Finish())
			}
		})
	}
}
