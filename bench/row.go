package main

import (
	"fmt"
	"math"
	"slices"
)

// A figure is the median of one contender's samples, or why there is none.
type figure struct {
	Name    string    `json:"name"`
	Value   float64   `json:"value"`
	Samples []float64 `json:"samples,omitempty"`
	Beside  float64   `json:"beside,omitempty"`
	Error   string    `json:"error,omitempty"`
}

func summarise(name string, samples []float64) figure {
	if len(samples) == 0 || slices.ContainsFunc(samples, func(v float64) bool { return !finite(v) }) {
		return figure{Name: name, Error: fmt.Sprint("unusable samples: ", samples)}
	}
	sorted, n := slices.Sorted(slices.Values(samples)), len(samples)
	return figure{Name: name, Value: (sorted[(n-1)/2] + sorted[n/2]) / 2, Samples: samples}
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// A target bounds a score.
type target struct {
	Of       score    `json:"of"`
	Relation relation `json:"relation,omitempty"` // empty if the score is only reported
	Bound    float64  `json:"bound"`
}

type score string

const (
	ofValue   score = "value"   // our figure itself
	ofSpeedup score = "speedup" // how many times better it is than the best peer's
	ofRatio   score = "ratio"   // ours over the best peer's
	ofExtra   score = "extra"   // ours less the best peer's
	ofError   score = "error%"  // its distance from the best peer's, either way
	// ofDistance is how far ours is from the best peer's, either way, in its own unit.
	ofDistance score = "distance"
	// ofBeatenBy is how many peers are lower both in it and in the figure beside it.
	ofBeatenBy score = "peers"
)

type relation string

const (
	atLeast   relation = ">="
	atMost    relation = "<="
	below     relation = "<"
	completes relation = "completes" // any figure will do
)

func timesFaster(n float64) target { return target{ofSpeedup, atLeast, n} }

func (t target) metBy(score float64) bool {
	switch t.Relation {
	case atLeast:
		return score >= t.Bound
	case atMost:
		return score <= t.Bound
	}
	return score < t.Bound
}

func (t target) String() string {
	if t.Relation == "" {
		return ""
	}
	if t.Relation == completes {
		return string(completes)
	}
	return fmt.Sprintf("%s %.4g", t.Relation, t.Bound)
}

const (
	met      = "met"
	missed   = "MISSED"
	failed   = "FAILED"   // gpuyard gave no figure
	unjudged = "unjudged" // a peer gave none, and the others do not settle it
	reported = "-"        // there is no target
)

type row struct {
	Name       string   `json:"name"`
	Unit       string   `json:"unit"`
	BesideUnit string   `json:"beside_unit,omitempty"`
	Rate       bool     `json:"higher_is_better"`
	Ours       figure   `json:"ours"`
	Peers      []figure `json:"peers,omitempty"`
	// Against names the peers that the target is about, if not all of them.
	Against []string `json:"against,omitempty"`
	Target  target   `json:"target"`
	Score   *float64 `json:"score,omitempty"`
	Verdict string   `json:"verdict"`
}

// judge fills in the score and the verdict.
func (r *row) judge() {
	if r.Ours.Error != "" {
		r.Verdict = failed
		return
	}
	best, complete := r.bestPeer()
	score := r.scoreAgainst(best)
	if finite(score) {
		r.Score = &score
	}
	switch {
	case r.Target.Relation == "":
		r.Verdict = reported
	case r.Target.Relation == completes:
		r.Verdict = met
	case r.Score != nil && !r.Target.metBy(score):
		r.Verdict = missed
	case r.Score != nil && (complete || r.Target.Of == ofValue):
		r.Verdict = met
	default:
		r.Verdict = unjudged
	}
}

// bestPeer is NaN if no peer has a figure.
func (r *row) bestPeer() (best float64, complete bool) {
	best, complete = math.NaN(), true
	for _, peer := range r.Peers {
		if len(r.Against) != 0 && !slices.Contains(r.Against, peer.Name) {
			continue
		}
		if peer.Error != "" {
			complete = false
		} else if math.IsNaN(best) || (peer.Value > best) == r.Rate {
			best = peer.Value
		}
	}
	return best, complete
}

func (r *row) scoreAgainst(best float64) float64 {
	ours := r.Ours.Value
	switch {
	case r.Target.Of == ofValue:
		return ours
	case r.Target.Of == ofBeatenBy:
		return float64(len(slices.DeleteFunc(slices.Clone(r.Peers), func(peer figure) bool {
			return peer.Error != "" || peer.Value >= ours || peer.Beside >= r.Ours.Beside
		})))
	case r.Target.Of == ofExtra:
		return ours - best
	case r.Target.Of == ofDistance:
		return math.Abs(ours - best)
	case r.Target.Of == ofError:
		return 100 * math.Abs(ours/best-1)
	case r.Target.Of == ofSpeedup && !r.Rate:
		return best / ours
	}
	return ours / best
}
