package diagnose_test

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var update = flag.Bool("update", false, "write docs/causes.md")

func TestEachCauseIsDeclaredInFull(t *testing.T) {
	seen := map[diagnose.ID]bool{}
	for _, c := range diagnose.Causes() {
		if seen[c.ID] || slices.Contains([]string{string(c.ID), string(c.Family), c.Title, c.Explanation, c.Tell, c.Repair}, "") {
			t.Errorf("cause %q is declared twice, or lacks a field", c.ID)
		}
		seen[c.ID] = true
	}
}

func TestReferencePageIsCurrent(t *testing.T) {
	const page = "../../docs/causes.md"
	var families [][]diagnose.Cause
	for _, cause := range diagnose.Causes() {
		if last := len(families) - 1; last >= 0 && families[last][0].Family == cause.Family {
			families[last] = append(families[last], cause)
		} else {
			families = append(families, []diagnose.Cause{cause})
		}
	}
	likeliestFirst := func(weights diagnose.Weights) []symptom.ID {
		symptoms := slices.Sorted(maps.Keys(weights))
		slices.SortStableFunc(symptoms, func(a, b symptom.ID) int { return weights[b] - weights[a] })
		return symptoms
	}
	var want strings.Builder
	layout := template.Must(template.New("causes.md.tmpl").Funcs(template.FuncMap{"ranked": likeliestFirst}).ParseFiles("testdata/causes.md.tmpl"))
	if err := layout.Execute(&want, families); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(page, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(page); err != nil || string(got) != want.String() {
		t.Errorf("docs/causes.md is out of date (%v): run make docs", err)
	}
}
