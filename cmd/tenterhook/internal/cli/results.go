package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/tenterhook/tenterhook/harness"
	"github.com/tenterhook/tenterhook/internal/junit"
	"github.com/tenterhook/tenterhook/internal/prose"
	"github.com/tenterhook/tenterhook/internal/report"
	"github.com/tenterhook/tenterhook/scenarios"
)

// versionsOf lists the versions of results in the order in which they ran.
func versionsOf(results []harness.Result) []string {
	var versions []string
	for _, result := range results {
		versions = append(versions, result.Kubernetes)
	}
	return slices.Compact(versions)
}

// matrix is the table of scenario by version.
func matrix(t report.Text, list []scenarios.Scenario, results []harness.Result) string {
	const heading = "SCENARIO"
	nameWidth := len(heading)
	for _, s := range list {
		nameWidth = max(nameWidth, len(s.Name))
	}
	statuses := map[[2]string]harness.Status{}
	for _, result := range results {
		statuses[[2]string{result.Scenario, result.Kubernetes}] = result.Status
	}
	versions := versionsOf(results)
	var table strings.Builder
	row := func(name string, cell func(version string) (text string, style func(string) string)) {
		table.WriteString(name)
		padding := nameWidth - len(name)
		for _, version := range versions {
			text, style := cell(version)
			table.WriteString(strings.Repeat(" ", padding+2) + style(text))
			padding = max(len(version), len(harness.Skipped)) - len(text)
		}
		table.WriteString("\n")
	}

	row(heading, func(version string) (string, func(string) string) { return version, t.Bold })
	for _, s := range list {
		row(s.Name, func(version string) (string, func(string) string) {
			switch status := statuses[[2]string{s.Name, version}]; status {
			case harness.Passed:
				return string(status), t.Good
			case harness.Failed:
				return "FAILED", t.Bad
			case harness.Skipped:
				return string(status), t.Dim
			}
			return "not run", t.Warn
		})
	}
	return table.String()
}

// verdict is the last line of a run, after the names of what failed.
func verdict(t report.Text, run runReport, elapsed time.Duration) string {
	counts := map[harness.Status]int{}
	var failed []string
	for _, result := range run.Results {
		counts[result.Status]++
		if result.Status == harness.Failed && !slices.Contains(failed, result.Scenario) {
			failed = append(failed, result.Scenario)
		}
	}
	var parts []string
	for _, status := range []harness.Status{harness.Failed, harness.Passed, harness.Skipped} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	mark := harness.Passed.Mark(t)
	if len(failed) > 0 {
		mark = harness.Failed.Mark(t)
	} else if run.Error != "" {
		mark = t.Warn("!")
	}
	where := fmt.Sprintf("Kubernetes %s, %s, %.1fs", strings.Join(versionsOf(run.Results), " "), run.Backend, elapsed.Seconds())
	return mark + " " + t.Bold(strings.Join(parts, ", ")) + "   " + t.Dim(where) + "\n" + t.Field("Failed", strings.Join(failed, " "))
}

func keptText(t report.Text, clusters []keptCluster) string {
	var out strings.Builder
	for _, cluster := range clusters {
		holds := strings.Join(cluster.Scenarios, ", ")
		if len(cluster.Scenarios) > 3 {
			holds = prose.Count(len(cluster.Scenarios), "scenario")
		}
		out.WriteString("Kept " + t.Bold(cluster.Name) + "   " + t.Dim("Kubernetes "+cluster.Kubernetes) + "\n" +
			t.Field("Holds", holds) + t.Verbatim("Use", exportCommand(cluster.Kubeconfig)) + t.Verbatim("Stop", t.Command("down", cluster.Name)) + "\n")
	}
	return out.String()
}

func exportCommand(kubeconfig string) string {
	return "export KUBECONFIG=" + shellescape.Quote(kubeconfig)
}

// junitSuites has a suite for each version. A run that was cut short gets a
// failure of its own, or CI would show only green.
func junitSuites(run runReport) []junit.Suite {
	var suites []junit.Suite
	for _, version := range versionsOf(run.Results) {
		suite := junit.Suite{Name: fmt.Sprintf("Kubernetes %s (%s)", version, run.Backend)}
		for _, result := range run.Results {
			if result.Kubernetes != version {
				continue
			}
			c := junit.Case{Name: result.Scenario, Duration: result.Duration, Output: result.String()}
			switch result.Status {
			case harness.Failed:
				c.Failure = string(result.Step) + ": " + result.Reason
			case harness.Skipped:
				c.Skipped = result.Reason
			}
			suite.Cases = append(suite.Cases, c)
		}
		suites = append(suites, suite)
	}
	if run.Error != "" {
		suites = append(suites, junit.Suite{Name: "tenterhook", Cases: []junit.Case{{Name: "run", Failure: run.Error}}})
	}
	return suites
}
