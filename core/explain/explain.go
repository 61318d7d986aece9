// Package explain ranks the causes that could lie behind pasted errors. It
// needs no cluster, and so it cannot be sure: most symptoms have several
// causes, and only a diagnosis tells them apart.
package explain

import (
	"cmp"
	"io"
	"slices"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
)

// maxCauses is the most causes listed for one symptom.
const maxCauses = 8

// Explanation is what a text says about failing hooks.
type Explanation struct {
	// Matches has the most telling failure first, and denials last. It is
	// empty when nothing was recognised.
	Matches []Match `json:"matches"`
	// Omitted counts errors left out; see [symptom.MaxGroups].
	Omitted int `json:"omitted,omitempty"`
}

// Failed reports whether the text shows a hook that fails, as opposed to one
// that denies.
func (e *Explanation) Failed() bool {
	return slices.ContainsFunc(e.Matches, func(m Match) bool { return m.Symptom != symptom.Denied })
}

// Match is one symptom of one backend, with what may have caused it.
type Match struct {
	symptom.Group
	// Meaning says what the error proves, whatever its cause.
	Meaning string `json:"meaning"`
	// Causes are the ids of Candidates, likeliest first. A denial has none.
	Causes     []diagnose.ID `json:"causes"`
	Candidates []Candidate   `json:"candidates"`
}

// Candidate is a cause that fits a symptom.
type Candidate struct {
	Cause diagnose.ID `json:"cause"`
	Title string      `json:"title"`
	// Because lists what in the text speaks for this cause.
	Because []string `json:"because,omitempty"`
	// Tell says how to tell it from the others.
	Tell string `json:"tell"`
	// Scenarios name those that reproduce it. They are for the caller to fill
	// in, as core knows no scenario.
	Scenarios []string `json:"scenarios,omitempty"`

	score float64
}

// Read explains a text of any size; see [symptom.Scan] for its forms.
func Read(text io.Reader) (*Explanation, error) {
	summary, err := symptom.Scan(text)
	if err != nil {
		return nil, err
	}
	return &Explanation{Matches: rank(summary, diagnose.Causes()), Omitted: summary.Omitted}, nil
}

func rank(summary *symptom.Summary, causes []diagnose.Cause) []Match {
	groups := relevant(summary.Groups)
	alone := make([][]Candidate, len(groups))
	for i, g := range groups {
		alone[i] = candidates(g.Match, summary.Clues, causes)
	}
	matches := make([]Match, len(groups))
	for i, g := range groups {
		ranked := corroborate(i, groups, alone)
		slices.SortStableFunc(ranked, func(a, b Candidate) int { return cmp.Compare(b.score, a.score) })
		m := Match{Group: g, Meaning: meaning(g.Match), Causes: []diagnose.ID{}, Candidates: ranked[:min(len(ranked), maxCauses)]}
		for _, c := range m.Candidates {
			m.Causes = append(m.Causes, c.Cause)
		}
		matches[i] = m
	}
	slices.SortStableFunc(matches, func(a, b Match) int {
		return cmp.Or(cmp.Compare(vagueness(a.Match), vagueness(b.Match)), cmp.Compare(b.Count, a.Count))
	})
	return matches
}

// relevant drops the Secrets that any pod of a cluster may be waiting for,
// when the text has something better to offer.
func relevant(groups []symptom.Group) []symptom.Group {
	if !slices.ContainsFunc(groups, func(g symptom.Group) bool { return !anySecret(g.Match) }) {
		return groups
	}
	return slices.DeleteFunc(slices.Clone(groups), func(g symptom.Group) bool { return anySecret(g.Match) })
}

func anySecret(m symptom.Match) bool {
	return m.Symptom == symptom.SecretNotFound && !slices.Contains(m.Clues, symptom.CertSecretNamed)
}

// vagueness puts errors that give a reason before those that only echo one.
func vagueness(m symptom.Match) int {
	switch m.Symptom {
	case symptom.Denied:
		return 2
	case symptom.PeerRejectedCert, symptom.CallFailed, symptom.DiscoveryFailed:
		return 1
	}
	return 0
}
