package report

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/repair"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Outcome writes how each repair ended, and then what remains.
func (t Text) Outcome(outcome *repair.Outcome) string {
	var out strings.Builder
	out.WriteString(t.Attempts(outcome.Attempts))
	var shown []diagnose.Finding
	for _, attempt := range outcome.Attempts {
		if attempt.Status != repair.Repaired && attempt.Status != repair.Progressed {
			shown = append(shown, attempt.Finding)
		}
	}
	for _, finding := range outcome.Findings {
		// What a repair has learnt may leave the same cause with a step for a person.
		if !slices.ContainsFunc(shown, func(f diagnose.Finding) bool {
			return f.Backend == finding.Backend && f.Cause == finding.Cause && f.Plan.Next == finding.Plan.Next
		}) {
			out.WriteString(t.Finding(finding) + "\n")
		}
	}
	return out.String() + t.Unchecked(outcome.Unchecked) + t.verdict(&outcome.Result, setbacks(outcome))
}

// setbacks is as "1 repair ended as rolled back", and empty if all went well.
func setbacks(outcome *repair.Outcome) string {
	var parts []string
	counts := outcome.Unsuccessful()
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, prose.Count(counts[status], "repair")+" ended as "+spelt(status))
	}
	return strings.Join(parts, " and ")
}

func spelt(status repair.Status) string { return strings.ReplaceAll(string(status), "-", " ") }

// Attempts writes how each repair ended.
func (t Text) Attempts(attempts []repair.Attempt) string {
	var out strings.Builder
	for _, attempt := range attempts {
		out.WriteString(t.attempt(attempt) + "\n")
	}
	return out.String()
}

func (t Text) attempt(a repair.Attempt) string {
	mark, lasting := t.Bad("✗"), ""
	switch a.Status {
	case repair.Planned:
		out := t.Proposal(a.Finding)
		if len(a.Notes) > 0 {
			out += "\n" + t.Field("Note", a.Notes...)
		}
		return out
	case repair.Repaired, repair.Progressed:
		mark, lasting = t.Good("✓"), a.Finding.Plan.Lasting
	case repair.Unverified:
		mark, lasting = t.Warn("?"), a.Finding.Plan.Lasting
	}
	out := t.headline(mark, a.Finding, spelt(a.Status))
	if a.Detail != "" {
		out += t.Wrap(2, a.Detail)
	}
	return out + t.Field("Note", a.Notes...) + t.Field("Lasting", lasting)
}

// Reversal writes how an undo ended.
func (t Text) Reversal(reversal *repair.Reversal) string {
	switch {
	case reversal.Record == "":
		return "no fix is on record, so there is nothing to undo\n"
	case !reversal.Done:
		return "nothing was changed\n"
	case len(reversal.Kept) > 0:
		return t.Warn("!") + " undone, but not all of it\n" + t.Field("Kept", reversal.Kept...)
	case len(reversal.Changes) == 0:
		return t.Good("✓") + " the cluster was already as before the fix\n"
	default:
		return t.Good("✓") + " undone\n"
	}
}

// OutcomeJSON writes what a fix did as one document, in which no array is null.
func OutcomeJSON(w io.Writer, outcome *repair.Outcome) error {
	document := *outcome
	document.Result, document.Attempts = filledResult(outcome.Result), filled(outcome.Attempts)
	for i, attempt := range document.Attempts {
		document.Attempts[i].Finding = filledFinding(attempt.Finding)
	}
	return JSON(w, document)
}

// ReversalJSON writes what an undo did as one document, in which no array is null.
func ReversalJSON(w io.Writer, reversal *repair.Reversal) error {
	document := *reversal
	document.Changes, document.Kept = filled(reversal.Changes), filled(reversal.Kept)
	return JSON(w, document)
}
