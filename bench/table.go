package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

const rowFormat = "%-56s %14s %-17s %-15s %-9s %-8s %s"

// table prints rows as they come, and keeps the JSON file up to date so that a run that is cut short leaves one.
type table struct {
	Quick   bool              `json:"quick"`
	Devices map[string]string `json:"contenders"`
	Rows    []row             `json:"rows"`

	out       io.Writer
	file      string
	explained []string // the errors that have been printed
	err       error
}

func (t *table) introduce(processes map[string]*process, took time.Duration) {
	t.Devices = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(processes)) {
		p := processes[name]
		t.Devices[name] = p.device
		if p.broken != nil {
			t.Devices[name] = "unavailable: " + p.broken.Error()
			t.explained = append(t.explained, p.broken.Error())
		}
		fmt.Fprintf(t.out, "%-18s %s\n", name, t.Devices[name])
	}
	fmt.Fprintf(t.out, "%d cores; ready in %.1f s\n\n", runtime.GOMAXPROCS(0), took.Seconds())
	t.print("row", "gpuyard", "", "against best", "target", "verdict", "peers")
}

func (t *table) print(cells ...any) {
	fmt.Fprintln(t.out, strings.TrimRight(fmt.Sprintf(rowFormat, cells...), " "))
}

func (t *table) add(r row) {
	r.judge()
	t.Rows = append(t.Rows, r)
	var score string
	if r.Score != nil && r.Target.Of != ofValue {
		score = fmt.Sprint(r.Target.Of, " ", number(*r.Score))
	}
	var peers []string
	for _, peer := range r.Peers {
		peers = append(peers, peer.Name+" "+peer.String())
	}
	unit := r.Unit
	if r.BesideUnit != "" {
		unit += " / " + r.BesideUnit
	}
	t.print(r.Name, r.Ours, unit, score, r.Target, r.Verdict, strings.Join(peers, ", "))
	for _, f := range append([]figure{r.Ours}, r.Peers...) {
		if f.Error != "" && !slices.Contains(t.explained, f.Error) {
			t.explained = append(t.explained, f.Error)
			fmt.Fprintf(t.out, "    %s: %s\n", f.Name, f.Error)
		}
	}
	t.err = cmp.Or(t.err, t.save())
}

func (t *table) save() error {
	if t.file == "" {
		return nil
	}
	text, err := json.MarshalIndent(t, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(t.file, append(text, '\n'), 0o644)
}

// finish is an error if gpuyard failed to give a figure. A missed target is a result, not an error.
func (t *table) finish(took time.Duration) error {
	count := map[string]int{}
	for _, r := range t.Rows {
		count[r.Verdict]++
	}
	fmt.Fprintf(t.out, "\n%d met, %d missed, %d unjudged for want of a peer, %d failed, in %.1f s\n",
		count[met], count[missed], count[unjudged], count[failed], took.Seconds())
	if t.err == nil && count[failed] > 0 {
		return fmt.Errorf("%d rows failed", count[failed])
	}
	return t.err
}

func (f figure) String() string {
	if f.Error != "" {
		return "failed"
	}
	if f.Beside != 0 {
		return number(f.Value) + " / " + number(f.Beside)
	}
	return number(f.Value)
}

// number has about four significant digits, and no exponent.
func number(v float64) string {
	if v == math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	decimals := 3 - int(math.Floor(math.Log10(math.Abs(v))))
	return strconv.FormatFloat(v, 'f', min(max(decimals, 0), 4), 64)
}
