package cause

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// Finding is what a rule has found.
type Finding struct {
	Cause    *Cause
	Severity Severity
	Summary  string
	Evidence []string
	// Hooks are those that it breaks. A rule leaves it nil for all of the backend's.
	Hooks  []*snapshot.Hook
	Plan   plan.Plan
	Source *snapshot.Source
	// Victim marks a backend that is down because another one is.
	Victim bool
	// premature marks a finding that time will replace, within [ListeningTime].
	premature bool
	// risk marks a warning about what may never happen, which gives way to any other.
	risk bool
	// edit is the advice for manifests, where the plan's own words will not do.
	edit string
}

// Severity says whether a hook fails now.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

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
	f.Hooks = hooks
	return f
}

// warningIf makes a warning of a fault that does no harm yet.
func (f *Finding) warningIf(harmless bool) *Finding {
	if harmless {
		f.Severity = Warning
	}
	return f
}

// given makes a warning of a finding that rests on a fact which is not proven.
func (f *Finding) given(fact backend.Certainty) *Finding { return f.warningIf(fact < backend.Proven) }

// orEdit says what to change in manifests.
func (f *Finding) orEdit(format string, args ...any) *Finding {
	f.edit = fmt.Sprintf(format, args...)
	return f
}

func (f *Finding) repairedBy(p plan.Plan) *Finding {
	f.Plan = p
	return f
}

// at places a finding on the object that has to change.
func (f *Finding) at(source *snapshot.Source) *Finding {
	f.Source = source
	return f
}
