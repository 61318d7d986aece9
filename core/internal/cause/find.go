package cause

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/guard"
	"github.com/tenterhook/tenterhook/core/internal/remedy"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// input is what a rule is given: the facts about one backend, and what a person
// has said.
type input struct {
	*backend.Facts
	answers plan.Answers
	remedy  remedy.Planner
}

func newInput(b *backend.Backend, answers plan.Answers) *input {
	facts := backend.Of(b)
	return &input{Facts: facts, answers: answers, remedy: remedy.For(facts, answers)}
}

// Find yields each backend with its root cause, or with nil. Every plan that it yields
// has passed the guard or, for manifests, only says what to edit.
func Find(snap *snapshot.Snapshot, answers plan.Answers) iter.Seq2[*backend.Facts, *Finding] {
	return func(yield func(*backend.Facts, *Finding) bool) {
		for _, b := range backend.All(snap) {
			in := newInput(b, answers)
			finding := in.conclude()
			if finding != nil && snap.InFiles {
				finding.Plan = plan.Plan{Next: cmp.Or(finding.edit, finding.Plan.Summary, finding.Plan.Next)}
			} else if finding != nil {
				var reasons []string
				finding.Plan, reasons = guard.Pass(in.Facts, finding.Plan, finding.Hooks, finding.Severity == Warning, answers)
				for _, reason := range reasons {
					finding.because("%s", reason)
				}
			}
			if !yield(in.Facts, finding) {
				return
			}
		}
	}
}

// conclude returns the first error that a cause finds, or else the first warning.
func (in *input) conclude() *Finding {
	var warning *Finding
	for _, cause := range causes {
		finding := cause.check(in)
		if finding == nil {
			continue
		}
		finding.Cause = cause
		finding.Severity = cmp.Or(finding.Severity, Error)
		if in.Snapshot.Partial && cause.Traits&Absence != 0 {
			finding.because("a part of the release that was not read may bring what is lacking").given(backend.Likely)
		}
		if finding.Hooks == nil {
			finding.Hooks = in.Hooks
		}
		finding.Source = cmp.Or(finding.Source, finding.Hooks[0].Meta.Source)
		if call := backend.FailedCall(finding.Hooks); call != nil {
			finding.Evidence = append(finding.Evidence, "the API server says: "+call.Error)
		}
		for _, w := range in.Workloads {
			if pod, why := in.StuckSuccessor(w); pod != nil {
				finding.because("the rollout of %s is stuck: its new pod %s %s", w, pod.Name, why)
			}
		}
		// Where the Service leads nowhere, there is nothing more to judge.
		if finding.Severity == Warning && in.Snapshot.InFiles && in.SelectsNothing() {
			return finding
		}
		if finding.Severity == Warning {
			if warning == nil || warning.risk {
				warning = finding
			}
			continue
		}
		if !slices.ContainsFunc(finding.Hooks, in.inUse) {
			finding.Severity = Warning
			finding.Evidence = append(finding.Evidence, idle(finding.Hooks[0]))
		}
		return finding
	}
	return warning
}

// inUse reports whether the API server would ever call a hook. A program may give its
// hooks their rules once it is installed.
func (in *input) inUse(hook *snapshot.Hook) bool {
	return idle(hook) == "" || backend.CallFailed(hook.Probes.Call) || in.Snapshot.InFiles && (hook.Admission != nil || len(hook.Invalid) > 0)
}

// idle says why nothing calls a hook, or is "".
func idle(hook *snapshot.Hook) string {
	switch {
	case hook.CRD != nil && len(hook.CRD.Versions) < 2:
		return "nothing calls the converter while its CRD has a single version"
	case hook.Admission != nil && len(hook.Admission.Rules) == 0:
		return "nothing calls the hook while it has no rules"
	}
	return ""
}
