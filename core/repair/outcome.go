// Package repair is the one applier of plans. It records how to undo each
// write before making it, verifies the result by diagnosing again, and rolls
// back what did not help.
package repair

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
)

// Outcome is what a fix did, and what it left.
type Outcome struct {
	// Attempts has an entry for each plan that was ready. Findings that need a
	// person are only in Result.
	Attempts []Attempt `json:"repairs"`
	// Result is the last diagnosis: what remains, and what was not checked.
	diagnose.Result
	// Record is the path of the undo record, and empty when there is nothing to
	// undo.
	Record string `json:"undoRecord,omitempty"`
}

// Unsuccessful counts the repairs that ended with each status but a good or harmless one.
func (o *Outcome) Unsuccessful() map[Status]int {
	counts := map[Status]int{}
	for _, a := range o.Attempts {
		if slices.Contains([]Status{Unverified, RolledBack, Reverted, Failed}, a.Status) {
			counts[a.Status]++
		}
	}
	return counts
}

// Changed reports whether anything was written to the cluster, even if it was
// then rolled back.
func (o *Outcome) Changed() bool {
	return slices.ContainsFunc(o.Attempts, func(a Attempt) bool { return a.Writes > 0 })
}

// Faulty reports whether a fault remains or is about to return, or a repair of
// what is only a warning came to nothing.
func (o *Outcome) Faulty() bool {
	return o.Broken() || o.has(Reverted) || len(o.Findings) > 0 && o.has(Failed, RolledBack)
}

// Unproven reports whether a check of the cluster or of a repair could not be made.
func (o *Outcome) Unproven() bool { return o.Incomplete() || o.has(Unverified) }

// Account gives the summary of each plan that helped, and the end of each other.
func (o *Outcome) Account() (helped, others []string) {
	for _, a := range o.Attempts {
		if a.Status == Repaired || a.Status == Progressed {
			helped = append(helped, a.Finding.Plan.Summary)
		} else {
			others = append(others, fmt.Sprintf("the repair of %s ended as %s: %s", a.Finding.Cause, a.Status, a.Detail))
		}
	}
	return helped, others
}

func (o *Outcome) has(statuses ...Status) bool {
	return slices.ContainsFunc(o.Attempts, func(a Attempt) bool { return slices.Contains(statuses, a.Status) })
}

// Attempt is the fate of one finding's plan.
type Attempt struct {
	Finding diagnose.Finding `json:"finding"`
	Status  Status           `json:"status"`
	// Detail says why the status is not [Repaired].
	Detail string `json:"detail,omitempty"`
	// Notes are what else a person should know, such as when a stopgap
	// certificate expires.
	Notes []string `json:"notes,omitempty"`
	// Writes counts the plan's changes that were made.
	Writes int `json:"writes"`
}

// Status says how an attempt ended.
type Status string

// The statuses.
const (
	// Repaired means that a fresh diagnosis of the finding's hooks was clean.
	Repaired Status = "repaired"
	// Progressed means that the cause is gone and another one showed behind it.
	Progressed Status = "progressed"
	// Unverified means that the changes stand, but the checks that would prove
	// them could not be made.
	Unverified Status = "unverified"
	// Reverted means that something else put a patched field back.
	Reverted Status = "reverted"
	// RolledBack means that the changes did not help, and were taken back.
	RolledBack Status = "rolled-back"
	// Failed means that the plan could not be applied.
	Failed Status = "failed"
	// Planned means that this was a dry run.
	Planned Status = "planned"
	// Declined means that the plan was not confirmed.
	Declined Status = "declined"
)

// Reversal is what an undo did.
type Reversal struct {
	// Record is the path of the undo record that was read.
	Record string `json:"undoRecord,omitempty"`
	// Changes are the writes that take the fix back, with Secret values left
	// out. There are none when no fix is on record.
	Changes []plan.Change `json:"changes"`
	// Done is set once the changes have been made.
	Done bool `json:"done"`
	// Kept explains each change that cannot be taken back.
	Kept []string `json:"kept"`
}
