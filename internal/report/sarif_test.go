package report_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/report"
)

func sarifRun(t *testing.T, result *diagnose.Result) *sarif.Run {
	t.Helper()
	var out bytes.Buffer
	if err := report.ResultSARIF(&out, result, "v1.2.3"); err != nil {
		t.Fatal(err)
	}
	log, err := sarif.FromBytes(out.Bytes())
	if err == nil {
		err = log.Validate()
	}
	if err != nil || bytes.Contains(out.Bytes(), []byte(": null")) {
		t.Fatalf("not valid against the schema: %v\n%s", err, &out)
	}
	return log.Runs[0]
}

func TestSARIFOfAHealthyRelease(t *testing.T) {
	run := sarifRun(t, &diagnose.Result{})
	// An empty list, unlike none, closes a code host's earlier alerts.
	if run.Results == nil || len(run.Results) > 0 || len(run.Tool.Driver.Rules) != len(diagnose.Causes()) {
		t.Errorf("got results %v and %d rules", run.Results, len(run.Tool.Driver.Rules))
	}
}

func TestSARIFPlacesFindings(t *testing.T) {
	run := sarifRun(t, &diagnose.Result{
		Findings: []diagnose.Finding{
			{Cause: diagnose.CABundleMissing, Severity: diagnose.Error, Summary: "[a](b) {0} \x1b", Source: &snapshot.Source{File: "./my chart/#1.yaml", Line: 7}},
			{Cause: diagnose.SelfDeadlock, Severity: diagnose.Warning, Summary: "In a cluster."},
		},
		Unchecked: []snapshot.Unchecked{{What: "Secrets", Reason: "forbidden"}},
	})
	for i, want := range []string{"cabundle-missing error", "self-deadlock warning"} {
		result := run.Results[i]
		if got := *run.Tool.Driver.Rules[result.RuleIndex].ID + " " + result.Level; got != want || !strings.HasPrefix(want, *result.RuleID) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	place := run.Results[0].Locations[0].PhysicalLocation
	if uri, line := *place.ArtifactLocation.URI, *place.Region.StartLine; uri != "my%20chart/%231.yaml" || line != 7 {
		t.Errorf("placed at %s:%d", uri, line)
	}
	if got, want := *run.Results[0].Message.Text, `\[a\](b) {{0}} \\x1b`; got != want {
		t.Errorf("got the message %s, want %s", got, want)
	}
	if invocation := run.Invocations[0]; *invocation.ExecutionSuccessful || len(invocation.ToolExecutionNotifications) != 1 {
		t.Errorf("the check that was not made is lost: %+v", invocation)
	}
}
