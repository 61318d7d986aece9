package diagnose_test

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var update = flag.Bool("update", false, "write docs/causes.md and ids.go")

func TestEachCauseIsDeclaredInFull(t *testing.T) {
	seen := map[diagnose.ID]bool{}
	for _, c := range diagnose.Causes() {
		if seen[c.ID] || slices.Contains([]string{string(c.ID), string(c.Family), c.Title, c.Explanation, c.Tell, c.Repair}, "") {
			t.Errorf("cause %q is declared twice, or lacks a field", c.ID)
		}
		seen[c.ID] = true
	}
}

var acronyms = strings.NewReplacer(
	"Cabundle", "CABundle", "CaExp", "CAExp", "CaInj", "CAInj", "Apiserver", "APIServer", "Http", "HTTP", "Tls", "TLS", "San", "SAN",
)

func goName(id diagnose.ID) (name string) {
	for word := range strings.SplitSeq(string(id), "-") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return acronyms.Replace(name)
}

func likeliestFirst(weights cause.Weights) []symptom.ID {
	symptoms := slices.Sorted(maps.Keys(weights))
	slices.SortStableFunc(symptoms, func(a, b symptom.ID) int { return weights[b] - weights[a] })
	return symptoms
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	var families [][]diagnose.Cause
	for _, c := range diagnose.Causes() {
		if last := len(families) - 1; last >= 0 && families[last][0].Family == c.Family {
			families[last] = append(families[last], c)
		} else {
			families = append(families, []diagnose.Cause{c})
		}
	}
	layouts := template.Must(template.New("").Funcs(template.FuncMap{"ranked": likeliestFirst, "goName": goName}).ParseGlob("testdata/*.tmpl"))
	for _, file := range []string{"../../docs/causes.md", "ids.go"} {
		var want strings.Builder
		if err := layouts.ExecuteTemplate(&want, filepath.Base(file)+".tmpl", families); err != nil {
			t.Fatal(err)
		}
		if *update {
			if err := os.WriteFile(file, []byte(want.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(file); err != nil || string(got) != want.String() {
			t.Errorf("%s is out of date (%v): run make docs", file, err)
		}
	}
}
