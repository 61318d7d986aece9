// Package diagnose turns a Snapshot into findings. It is pure: it reads no
// cluster, no clock and no file.
package diagnose

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// Severity says whether a hook fails now.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Result is a whole diagnosis.
type Result struct {
	// Findings has one entry for each broken backend, root causes first.
	Findings []Finding `json:"findings"`
	// Unchecked is what could not be looked at, and so is neither healthy nor
	// broken.
	Unchecked []snapshot.Unchecked `json:"unchecked"`
	// Hooks and Backends count what was examined.
	Hooks    int `json:"hooksExamined"`
	Backends int `json:"backendsExamined"`
}

// Broken reports whether any finding is an error.
func (r *Result) Broken() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Error })
}

// Incomplete reports whether a check was attempted and could not be made.
func (r *Result) Incomplete() bool {
	return slices.ContainsFunc(r.Unchecked, func(u snapshot.Unchecked) bool { return !u.Skipped })
}

// Finding is the root cause of one backend's failure. Its text quotes the
// cluster, so escape it for wherever it is shown.
type Finding struct {
	Cause    ID       `json:"cause"`
	Severity Severity `json:"severity"`
	// Backend is the Service as NAMESPACE/NAME, or the host of a URL.
	Backend  string   `json:"backend"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	// Hooks are the registrations that the cause breaks.
	Hooks []snapshot.HookRef `json:"hooks"`
	// Impact says what they block, as in "blocks creating and updating 10 kinds".
	Impact string    `json:"impact,omitempty"`
	Plan   plan.Plan `json:"plan"`
	// Source is where the object at fault is written, for a diagnosis of files.
	Source *snapshot.Source `json:"source,omitempty"`

	// hooks becomes Hooks; nil stands for all of the backend's.
	hooks []*snapshot.Hook
	// victim marks a backend that is down because another one is.
	victim bool
	// premature marks a finding that time will replace, within [ListeningTime].
	premature bool
}

// found starts a finding with its summary.
func found(format string, args ...any) *Finding {
	return &Finding{Summary: fmt.Sprintf(format, args...), Evidence: []string{}}
}

// because adds a line of evidence, once.
func (f *Finding) because(format string, args ...any) *Finding {
	if line := fmt.Sprintf(format, args...); !slices.Contains(f.Evidence, line) {
		f.Evidence = append(f.Evidence, line)
	}
	return f
}

// breaking narrows the finding to some of the backend's hooks.
func (f *Finding) breaking(hooks []*snapshot.Hook) *Finding {
	f.hooks = hooks
	return f
}

// warningIf makes a warning of a fault that does no harm yet.
func (f *Finding) warningIf(harmless bool) *Finding {
	if harmless {
		f.Severity = Warning
	}
	return f
}

func (f *Finding) repairedBy(p plan.Plan) *Finding {
	f.Plan = p
	return f
}

// byHand is the plan where no safe repair exists.
func byHand(format string, args ...any) plan.Plan {
	return plan.Plan{Next: fmt.Sprintf(format, args...)}
}
