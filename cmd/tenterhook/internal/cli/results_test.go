package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

var twoVersions = []harness.Result{
	{Scenario: "a", Kubernetes: "1.33.4", Status: harness.Skipped, Reason: "needs kind"},
	{Scenario: "much-longer", Kubernetes: "1.33.4", Status: harness.Passed},
	{Scenario: "a", Kubernetes: "1.38.0-rc.0", Status: harness.Failed, Step: harness.StepVerify, Reason: "still broken"},
}

func TestMatrix(t *testing.T) {
	const want = `SCENARIO     1.33.4   1.38.0-rc.0
a            skipped  FAILED
much-longer  passed   not run
`
	if got := matrix(report.Text{}, []scenarios.Scenario{{Name: "a"}, {Name: "much-longer"}}, twoVersions); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestJUnitHasASuiteForEachVersionAndShowsAnInterruption(t *testing.T) {
	suites := junitSuites(runReport{Backend: "local", Results: twoVersions, Error: "interrupted"})
	if len(suites) != 3 || suites[0].Name != "Kubernetes 1.33.4 (local)" || len(suites[0].Cases) != 2 ||
		suites[0].Cases[0].Skipped != "needs kind" || suites[1].Cases[0].Failure != "verify: still broken" ||
		suites[2].Cases[0].Failure != "interrupted" {
		t.Errorf("got %+v", suites)
	}
}

func TestHelpFitsEightyColumnsAndHasExamples(t *testing.T) {
	root := newRoot(&app{})
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		var help strings.Builder
		cmd.SetOut(&help)
		if err := cmd.Help(); err != nil || cmd.Example == "" {
			t.Errorf("%s has no example, or no help: %v", cmd.Name(), err)
		}
		for line := range strings.SplitSeq(help.String(), "\n") {
			if len([]rune(line)) > 80 {
				t.Errorf("%s: too wide: %s", cmd.Name(), line)
			}
		}
	}
}
