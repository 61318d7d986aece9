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
	// releaseIndex is nil for a cluster.
	releaseIndex *releaseIndex
	// promised are the Secrets into which a release has a certificate issued for
	// the backend's name.
	promised []string
}

func newInput(releaseIndex *releaseIndex, b *backend.Backend, answers plan.Answers) *input {
	q := &input{Facts: backend.Of(b), releaseIndex: releaseIndex, answers: answers}
	q.remedy = remedy.For(q.Facts, answers)
	if b.Release != nil {
		manifestCheck{q}.prepare()
	}
	return q
}

func inputs(snap *snapshot.Snapshot, answers plan.Answers) iter.Seq[*input] {
	return func(yield func(*input) bool) {
		backends := backend.All(snap)
		releaseIndex := indexRelease(backends)
		for _, b := range backends {
			if !yield(newInput(releaseIndex, b, answers)) {
				return
			}
		}
	}
}

// Find yields each backend with its root cause, or with nil. Every plan that it yields
// has passed the guard.
func Find(snap *snapshot.Snapshot, answers plan.Answers) iter.Seq2[*backend.Facts, *Finding] {
	return func(yield func(*backend.Facts, *Finding) bool) {
		for q := range inputs(snap, answers) {
			finding := q.conclude()
			if finding != nil {
				var reasons []string
				finding.Plan, reasons = guard.Pass(q.Facts, finding.Plan, finding.Hooks, finding.Severity == Warning, answers)
				for _, reason := range reasons {
					finding.because("%s", reason)
				}
			}
			if !yield(q.Facts, finding) {
				return
			}
		}
	}
}

// conclude returns the first error that a cause finds, or else the first warning.
func (q *input) conclude() *Finding {
	var warning *Finding
	for _, cause := range causes {
		finding := q.examine(cause)
		if finding == nil {
			continue
		}
		finding.Cause = cause
		finding.Severity = cmp.Or(finding.Severity, Error)
		if finding.Hooks == nil {
			finding.Hooks = q.Hooks
		}
		finding.Source = cmp.Or(finding.Source, finding.Hooks[0].Meta.Source)
		if call := backend.FailedCall(finding.Hooks); call != nil {
			finding.Evidence = append(finding.Evidence, "the API server says: "+call.Error)
		}
		for _, w := range q.Workloads {
			if pod, why := q.StuckSuccessor(w); pod != nil {
				finding.because("the rollout of %s is stuck: its new pod %s %s", w, pod.Name, why)
			}
		}
		if finding.Severity == Warning {
			warning = cmp.Or(warning, finding)
			continue
		}
		if !slices.ContainsFunc(finding.Hooks, q.inUse) {
			finding.Severity = Warning
			finding.Evidence = append(finding.Evidence, idle(finding.Hooks[0]))
		}
		return finding
	}
	return warning
}

// inUse reports whether the API server would ever call a hook. A program may give its
// hooks their rules once it is installed.
func (q *input) inUse(hook *snapshot.Hook) bool {
	return idle(hook) == "" || hook.Probes.Call.Failed() || hook.Admission != nil && q.Release != nil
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
