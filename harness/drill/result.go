package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/internal/junit"
	"github.com/tenterhook/tenterhook/internal/report"
)

// Outcome says how a check ended.
type Outcome string

// The outcomes: two of a step of the install, and four of a fault.
const (
	Passed Outcome = "passed"
	Failed Outcome = "failed"

	// Healed means that the release came right by itself.
	Healed Outcome = "healed"
	// Fixed means that it did not, and that a plain fix cured it.
	Fixed Outcome = "fixed"
	// Broken means that it stayed broken even so.
	Broken Outcome = "broken"
	// Skipped means that the fault does not fit the backend.
	Skipped Outcome = "skipped"
)

// The names of the checks that come before the faults, in order.
const (
	CheckPrerequisites = "prerequisites"
	CheckInstall       = "install"
	CheckObjects       = "objects"
	CheckUpgrade       = "upgrade"
)

// Check is a step of the install, or one fault in one backend.
type Check struct {
	// Name is one of the Check constants, or the fault's.
	Name string `json:"name"`
	// Backend is the Service, as NAMESPACE/NAME, that the fault was injected into.
	Backend string  `json:"backend,omitempty"`
	Outcome Outcome `json:"outcome"`
	// Fails says that the outcome fails the drill.
	Fails bool `json:"fails"`
	// Duration is, for a fault that healed, the time from its injection until then.
	Duration time.Duration `json:"durationNanoseconds"`

	// Summary says what a step that passed has shown.
	Summary string `json:"summary,omitempty"`
	// Fault says what was done to the backend.
	Fault string `json:"fault,omitempty"`
	// Cause is the root cause of a step that failed, or of a fault that did not heal.
	Cause diagnose.ID `json:"cause,omitempty"`
	// Findings explain it. In a step that passed they are warnings.
	Findings []diagnose.Finding `json:"findings,omitempty"`
	// Repair says what fix did.
	Repair string `json:"repair,omitempty"`
	// Reason says why the check failed, stayed broken or was skipped.
	Reason string `json:"reason,omitempty"`
	// Pods tells of those that could not start by then. An image that was not
	// loaded shows here, whatever it did to the hooks.
	Pods  []string `json:"pods,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Artifacts is the directory that holds what was saved of a check that fails.
	Artifacts string `json:"artifacts,omitempty"`
}

// Result is what a drill showed.
type Result struct {
	Backend    string `json:"backend"`
	Kubernetes string `json:"kubernetes"`
	// Checks are in the order made. They end at a step that failed.
	Checks []Check `json:"checks"`
	// Error says why the drill could not go on.
	Error string `json:"error,omitempty"`
}

// Failed reports whether a check fails the drill, or the drill was cut short.
func (r *Result) Failed() bool {
	return r.Error != "" || slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Fails })
}

// String is every check and the verdict, in plain lines.
func (r *Result) String() string {
	var out strings.Builder
	for _, check := range r.Checks {
		out.WriteString(check.Text(report.Text{}) + "\n")
	}
	return out.String() + r.Verdict(report.Text{})
}

// Verdict is the closing line of a drill.
func (r *Result) Verdict(t report.Text) string {
	counts := map[Outcome]int{}
	for _, check := range r.Checks {
		counts[check.Outcome]++
	}
	mark, headline := t.Good("✓"), "drill passed"
	if r.Error != "" {
		mark, headline = t.Warn("!"), "drill cut short"
	} else if r.Failed() {
		mark, headline = t.Bad("✗"), "drill failed"
	}
	var parts []string
	for _, outcome := range []Outcome{Failed, Broken, Fixed, Healed, Passed, Skipped} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	return mark + " " + t.Bold(headline) + "   " + strings.Join(parts, ", ") + "   " + t.Dim("Kubernetes "+r.Kubernetes+", "+r.Backend) + "\n"
}

// Text tells of a check for a terminal.
func (c Check) Text(t report.Text) string {
	mark := t.Good("✓")
	switch {
	case c.Fails:
		mark = t.Bad("✗")
	case c.Outcome == Skipped:
		mark = t.Dim("-")
	case c.Outcome == Fixed, c.Outcome == Broken:
		mark = t.Warn("!")
	}
	var out strings.Builder
	out.WriteString(mark + " " + t.Bold(c.Name) + "   ")
	if c.Backend != "" {
		out.WriteString(report.Safe(c.Backend) + "   ")
	}
	out.WriteString(c.headline() + "\n" + t.Field("Fault", c.Fault) + t.Field("Checked", c.Summary) + t.Field("Reason", c.Reason) + t.Field("Pods", c.Pods...))
	for _, finding := range c.Findings {
		label := "Cause"
		if c.Outcome == Passed {
			label = "Warning"
		}
		out.WriteString(t.Field(label, string(finding.Cause)+": "+finding.Summary))
		if c.Outcome == Failed || c.Outcome == Broken {
			// The cluster is about to go, so a command for it would be of no use.
			out.WriteString(t.Field("Evidence", finding.Evidence...) + t.Field("Next", cmp.Or(finding.Plan.Next, finding.Plan.Summary)))
		}
	}
	return out.String() + t.Field("Repair", c.Repair) + t.Field("Note", c.Notes...) + t.Field("Saved", c.Artifacts)
}

func (c Check) headline() string {
	switch c.Outcome {
	case Healed:
		return fmt.Sprintf("healed by itself in %.1fs", c.Duration.Seconds())
	case Fixed:
		return "did not heal; cured by fix"
	case Broken:
		return "stayed broken"
	case Skipped:
		return "skipped"
	}
	return fmt.Sprintf("%s in %.1fs", c.Outcome, c.Duration.Seconds())
}

// WriteJUnit writes the checks as the cases of one suite.
func (r *Result) WriteJUnit(path string) error {
	suite := junit.Suite{Name: fmt.Sprintf("drill, Kubernetes %s (%s)", r.Kubernetes, r.Backend)}
	for _, check := range r.Checks {
		c := junit.Case{Name: strings.TrimSpace(check.Name + " " + check.Backend), Duration: check.Duration, Output: check.Text(report.Text{})}
		if check.Fails {
			c.Failure = strings.Join(slices.DeleteFunc([]string{check.headline(), string(check.Cause), check.Reason}, func(s string) bool { return s == "" }), ": ")
		} else if check.Outcome == Skipped {
			c.Skipped = check.Reason
		}
		suite.Cases = append(suite.Cases, c)
	}
	// Without a failure of its own, a drill that was cut short would show green.
	if r.Error != "" {
		suite.Cases = append(suite.Cases, junit.Case{Name: "drill", Failure: r.Error})
	}
	return junit.WriteFile(path, suite)
}
