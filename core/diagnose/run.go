package diagnose

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/guard"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

// Run names the root cause of each broken backend and plans its repair.
func Run(snap *snapshot.Snapshot, answers plan.Answers) *Result {
	result := &Result{Findings: []Finding{}, Unchecked: append([]snapshot.Unchecked{}, snap.Unchecked...)}
	census, repairs := takeCensus(snap), map[string]int{}
	for _, backend := range snap.Backends() {
		result.Backends++
		result.Hooks += len(backend.Hooks)
		q := newInquiry(snap, census, backend, answers)
		finding := q.conclude()
		if finding == nil {
			continue
		}
		var reasons []string
		finding.Plan, reasons = guard.Pass(q.Facts, finding.Plan, finding.hooks, finding.Severity == Warning, answers)
		for _, reason := range reasons {
			finding.because("%s", reason)
		}
		// Two Services of one workload fail together, and have one repair.
		repair, _ := json.Marshal([]any{finding.Cause, finding.Plan.Changes}) // Plain data.
		twin, seen := repairs[string(repair)]
		if !seen || len(finding.Plan.Changes) == 0 {
			repairs[string(repair)] = len(result.Findings)
			result.Findings = append(result.Findings, *finding)
			continue
		}
		first := &result.Findings[twin]
		// The Service whose certificate is checked has more to say.
		if !slices.ContainsFunc(first.hooks, (*snapshot.Hook).Verified) {
			*first, *finding = *finding, *first
		}
		first.hooks = slices.Concat(first.hooks, finding.hooks)
	}
	for i := range result.Findings {
		finding := &result.Findings[i]
		finding.Impact = impact(finding)
		for _, hook := range finding.hooks {
			finding.Hooks = append(finding.Hooks, hook.HookRef)
		}
		finding.hooks = nil
	}
	slices.SortStableFunc(result.Findings, func(a, b Finding) int { return cmp.Compare(a.rank(), b.rank()) })
	return result
}

// rank puts errors before warnings, and root causes before their victims.
func (f *Finding) rank() int {
	switch {
	case f.Severity == Warning:
		return 2
	case f.victim:
		return 1
	default:
		return 0
	}
}

// Suspects picks the backends that look broken on first evidence, and says what
// more it would take to tell why.
func Suspects(snap *snapshot.Snapshot) []snapshot.Suspect {
	var suspects []snapshot.Suspect
	census := takeCensus(snap)
	for _, backend := range snap.Backends() {
		q := newInquiry(snap, census, backend, plan.Answers{})
		// With no handshake, only a closer look tells whose the pods are.
		if q.conclude() == nil && (len(q.Answers) > 0 || len(q.WorkloadNames()) < 2) {
			continue
		}
		itself := q.AllAnswerToName()
		accounted := q.Secret != nil && q.Secret.Mount != nil && len(q.Secret.Chain) > 0 && q.ForHost(q.Secret.Chain[0]) &&
			(len(q.Distrusting) == 0 || q.anchor() != nil)
		suspects = append(suspects, snapshot.Suspect{
			Backend: backend,
			Search:  !accounted || !itself && len(q.WorkloadNames()) != 1,
			Scan:    !itself || len(q.ReviewedWith(snapshot.NoSuchPath)) > 0,
		})
	}
	return suspects
}

// Premature reports whether a program has yet to show if it will open its port.
// Evidence that is taken up to [ListeningTime] later settles that.
func Premature(snap *snapshot.Snapshot) bool {
	// Such pods are rare, and only they are worth a diagnosis.
	for _, namespace := range snap.Namespaces {
		if slices.ContainsFunc(namespace.Pods, func(p *snapshot.Pod) bool { return mayYetListen(p, snap.Taken) }) {
			return slices.ContainsFunc(Run(snap, plan.Answers{}).Findings, func(f Finding) bool { return f.premature })
		}
	}
	return false
}

// conclude returns the first error that a cause finds, or else the first warning.
func (q *inquiry) conclude() *Finding {
	var warning *Finding
	for _, cause := range causes {
		finding := q.examine(cause)
		if finding == nil {
			continue
		}
		finding.Cause, finding.Backend = cause.ID, q.Name
		finding.Severity = cmp.Or(finding.Severity, Error)
		if finding.hooks == nil {
			finding.hooks = q.Hooks
		}
		finding.Source = cmp.Or(finding.Source, finding.hooks[0].Meta.Source)
		if call := backend.FailedCall(finding.hooks); call != nil {
			finding.Evidence = append(finding.Evidence, "the API server says: "+call.Error)
		}
		if finding.Severity == Warning {
			warning = cmp.Or(warning, finding)
			continue
		}
		if !slices.ContainsFunc(finding.hooks, inUse) {
			finding.Severity = Warning
			finding.Evidence = append(finding.Evidence, "nothing calls the converter while its CRD has a single version")
		}
		return finding
	}
	return warning
}

// inUse reports whether the API server would ever call a hook.
func inUse(hook *snapshot.Hook) bool {
	return hook.CRD == nil || len(hook.CRD.Versions) > 1 || hook.Probes.Call.Failed()
}
