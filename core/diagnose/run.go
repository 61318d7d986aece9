package diagnose

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tenterhook/tenterhook/core/internal/cause"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Run names the root cause of each broken backend and plans its repair.
func Run(snap *snapshot.Snapshot, answers plan.Answers) *Result {
	result := &Result{Findings: []Finding{}, Unchecked: append([]snapshot.Unchecked{}, snap.Unchecked...)}
	type found struct {
		*cause.Finding
		backend string
	}
	var all []*found
	repairs := map[string]*found{}
	for b, finding := range cause.Find(snap, answers) {
		result.Backends++
		result.Hooks += len(b.Hooks)
		if finding == nil {
			if !b.Checked() {
				result.HooksUnchecked += len(b.Hooks)
			}
			// Of a cluster, the probes say what they left out.
			if !b.Checked() && snap.InFiles {
				result.Unchecked = append(result.Unchecked, snapshot.Unchecked{
					What: "the backend of " + prose.HookNames(b.Hooks), Reason: "no workload in the files serves " + b.Name + "; diagnose the cluster", Skipped: true,
				})
			}
			continue
		}
		this := found{finding, b.Name}
		if len(finding.Plan.Changes) == 0 {
			all = append(all, &this)
			continue
		}
		// Two Services of one workload fail together, and have one repair.
		repair, _ := json.Marshal([]any{finding.Cause.ID, finding.Plan.Changes}) // Plain data.
		twin := repairs[string(repair)]
		if twin == nil {
			repairs[string(repair)], all = &this, append(all, &this)
			continue
		}
		// The graver speaks for both, or else the one whose certificate is checked.
		if rank(finding) < rank(twin.Finding) || rank(finding) == rank(twin.Finding) && !slices.ContainsFunc(twin.Hooks, backend.VerifiesTLS) {
			*twin, this = this, *twin
		}
		twin.Hooks = slices.Concat(twin.Hooks, this.Hooks)
	}
	slices.SortStableFunc(all, func(a, b *found) int { return cmp.Compare(rank(a.Finding), rank(b.Finding)) })
	for _, f := range all {
		result.Findings = append(result.Findings, Finding{
			Cause: f.Cause.ID, Severity: f.Severity, Backend: f.backend, Summary: f.Summary, Evidence: f.Evidence,
			Hooks:  lists.Map(f.Hooks, func(h *snapshot.Hook) snapshot.HookRef { return h.HookRef }),
			Impact: impact(f.Finding), Plan: f.Plan, Source: f.Source,
		})
	}
	return result
}

// rank puts errors before warnings, and root causes before their victims.
func rank(f *cause.Finding) int {
	switch {
	case f.Severity == Warning:
		return 2
	case f.Victim:
		return 1
	default:
		return 0
	}
}
