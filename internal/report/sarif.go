package report

import (
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/tenterhook/tenterhook/core/diagnose"
)

// ResultSARIF writes a diagnosis as a SARIF 2.1.0 log, which code hosts show as
// annotations. Every cause is a rule. The version is that of the program.
func ResultSARIF(w io.Writer, result *diagnose.Result, version string) error {
	run := sarif.NewRunWithInformationURI("tenterhook", "https://github.com/tenterhook/tenterhook")
	run.Tool.Driver.WithVersion(version)
	for _, cause := range diagnose.Causes() {
		run.AddRule(string(cause.ID)).
			WithShortDescription(sarif.NewMultiformatMessageString().WithText(cause.Title)).
			WithFullDescription(sarif.NewMultiformatMessageString().WithText(cause.Explanation)).
			WithHelp(sarif.NewMultiformatMessageString().WithText(cause.Explanation + " In a cluster: " + cause.Tell)).
			WithProperties(sarif.NewPropertyBag().AddTag(string(cause.Family)))
	}
	for _, finding := range result.Findings {
		run.CreateResultForRule(string(finding.Cause)).
			WithLevel(string(finding.Severity)).
			WithMessage(sarifMessage(sentences(finding)...)).
			AddLocation(sarifLocation(finding))
	}
	invocation := sarif.NewInvocation().WithExecutionSuccessful(!result.Incomplete())
	for _, item := range result.Unchecked {
		note := sarif.NewNotification().WithMessage(sarifMessage("Not checked: " + item.What + ": " + item.Reason))
		if item.Skipped {
			note.WithLevel(sarif.LevelNote)
		}
		invocation.AddToolExecutionNotification(note)
	}
	if err := sarif.NewReport().AddRun(run.AddInvocation(invocation)).PrettyWrite(w); err != nil {
		return fmt.Errorf("write the SARIF log: %w", err)
	}
	_, err := io.WriteString(w, "\n")
	return err
}

func sentences(f diagnose.Finding) []string {
	lines := []string{f.Summary}
	for _, evidence := range f.Evidence {
		lines = append(lines, "Evidence: "+evidence)
	}
	if f.Plan.Summary != "" {
		lines = append(lines, "Repair: "+f.Plan.Summary)
	}
	if f.Plan.Next != "" {
		lines = append(lines, "Next: "+f.Plan.Next)
	}
	return lines
}

// sarifText escapes what SARIF takes for a link or a placeholder.
var sarifText = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func sarifMessage(lines ...string) *sarif.Message {
	for i, line := range lines {
		lines[i] = sarifText.Replace(Safe(line))
	}
	return sarif.NewTextMessage(strings.Join(lines, "\n"))
}

func sarifLocation(f diagnose.Finding) *sarif.Location {
	location := sarif.NewLocation().AddLogicalLocation(sarif.NewLogicalLocation().WithFullyQualifiedName(Safe(f.Backend)))
	if f.Source == nil {
		return location
	}
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(f.Source.File))}
	if filepath.IsAbs(f.Source.File) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	}
	return location.WithPhysicalLocation(sarif.NewPhysicalLocation().
		WithArtifactLocation(sarif.NewSimpleArtifactLocation(uri.String())).
		WithRegion(sarif.NewRegion().WithStartLine(f.Source.Line)))
}
