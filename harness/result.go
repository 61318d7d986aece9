package harness

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/internal/report"
)

// Status says how a scenario ended.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Step is a part of a scenario's life.
type Step string

// The steps, in order.
const (
	StepInstall   Step = "install"
	StepBreak     Step = "break"
	StepReproduce Step = "reproduce"
	StepDiagnose  Step = "diagnose"
	StepRepair    Step = "repair"
	StepVerify    Step = "verify"
)

// TakenStep is a step that ran, and how long it took.
type TakenStep struct {
	Step     Step          `json:"step"`
	Duration time.Duration `json:"durationNanoseconds"`
}

// Result is what one scenario showed on one version of Kubernetes. It holds what
// was observed, as far as the scenario got, and never what was expected.
type Result struct {
	Scenario   string `json:"scenario"`
	Kubernetes string `json:"kubernetes"`
	Status     Status `json:"status"`
	// Seed is the [Runner.Seed] that gives the same fixture again.
	Seed int64 `json:"seed,omitempty"`

	// Request is the kubectl command that shows the failure.
	Request string `json:"request,omitempty"`
	// Symptom is the text that the cluster gave.
	Symptom string `json:"symptom"`
	// Cause is the root cause that was diagnosed, and Summary explains it.
	Cause   diagnose.ID `json:"cause"`
	Summary string      `json:"summary,omitempty"`
	// Repair says what was done, and by whom.
	Repair string `json:"repair,omitempty"`
	// Verification says what was checked afterwards.
	Verification string `json:"verification,omitempty"`
	// Caveat says what a pass does not prove.
	Caveat string `json:"caveat,omitempty"`

	// Steps are those that ran, in order. Only the last can have failed.
	Steps []TakenStep `json:"steps,omitempty"`
	// Step is the one that failed.
	Step Step `json:"step,omitempty"`
	// Reason says why the scenario failed or was skipped.
	Reason string `json:"reason,omitempty"`
	// Artifacts is the directory that holds what was saved of a failure.
	Artifacts string `json:"artifacts,omitempty"`
	// Duration leaves out the start of the cluster.
	Duration time.Duration `json:"durationNanoseconds"`
}

// String is [Result.Text] in plain, unwrapped lines.
func (r Result) String() string { return r.Text(report.Text{}) }

// Text tells the scenario's story for a terminal.
func (r Result) Text(t report.Text) string {
	if r.Status == Skipped {
		return r.Status.Mark(t) + " " + t.Bold(r.Scenario) + "\n" + t.Field("Skipped", r.Reason)
	}
	aside := fmt.Sprintf("%.1fs", r.Duration.Seconds())
	if r.Status == Failed {
		aside += " on Kubernetes " + r.Kubernetes
		if r.Seed != 0 {
			aside += fmt.Sprintf(", seed %d", r.Seed)
		}
	}
	out := r.Status.Mark(t) + " " + t.Bold(r.Scenario) + "   " + t.Dim(aside) + "\n" + t.Field("Error", r.Symptom)
	if r.Cause != "" {
		out += t.Field("Cause", string(r.Cause)+": "+r.Summary)
	}
	out += t.Field("Repair", r.Repair) + t.Field("Verified", r.Verification) + t.Field("Caveat", r.Caveat)
	if r.Status == Failed {
		out += t.Field("Failed", strings.Split("to "+string(r.Step)+": "+r.Reason, "\n")...) + t.Field("Saved", r.Artifacts)
	}
	return out
}

// Mark is the status as one character.
func (s Status) Mark(t report.Text) string {
	switch s {
	case Passed:
		return t.Good("✓")
	case Failed:
		return t.Bad("✗")
	}
	return t.Dim("-")
}
