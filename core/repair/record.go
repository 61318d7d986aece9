package repair

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// recordFormat is the version of the undo record that this release writes.
// Every later release must open testdata/undo-format-1.json.
const recordFormat = 1

// record is what it takes to undo one fix. It holds the Secret values that the
// fix replaced and wrote, so it never leaves its file.
type record struct {
	FormatVersion int       `json:"formatVersion"`
	Cluster       identity  `json:"cluster"`
	Started       time.Time `json:"started"`
	// Finished is false after a fix that was killed or left a plan half made.
	// The next fix then adds to this record, and one undo reverses both.
	Finished   bool        `json:"finished"`
	Writes     []*entry    `json:"writes"`
	Exemptions []exemption `json:"exemptions,omitempty"`
	HandBacks  []*handBack `json:"handBacks,omitempty"`
}

// pending counts what the next run has to tidy up.
func (r *record) pending() int { return len(r.Exemptions) + len(r.HandBacks) }

type identity struct {
	// UID is that of the kube-system namespace.
	UID types.UID `json:"uid"`
	// Server is only there to be shown.
	Server string `json:"server"`
}

// entry is one write. It is recorded first, so it may never have been made.
type entry struct {
	Action plan.Action `json:"action"`
	Object plan.Object `json:"object"`
	// Hooks are those that the write was to repair.
	Hooks []snapshot.HookRef `json:"hooks"`
	// Working is set if those hooks worked, and the fault was only a warning.
	Working bool    `json:"working,omitempty"`
	Fields  []field `json:"fields,omitempty"`
	// Deleted is the whole of a deleted object.
	Deleted manifest `json:"deleted,omitempty"`
	// Temporary marks a write that is taken back when the repair ends.
	Temporary bool `json:"temporary,omitempty"`
	// Permanent marks one that is never taken back.
	Permanent bool `json:"permanent,omitempty"`
	// Needed are the temporary changes that a workload's rollout was given.
	Needed []plan.Change `json:"needed,omitempty"`

	// unsure marks a write that got no answer, and may yet arrive.
	unsure bool
}

// field is one value that a write changed. An absent value is nil.
type field struct {
	Path   plan.Path `json:"path"`
	Before any       `json:"before,omitempty"`
	After  any       `json:"after,omitempty"`
	// Nudge marks a value that is only written to make a controller act. Others
	// may overwrite it without that being a change of what we repaired.
	Nudge bool `json:"nudge,omitempty"`
}

// newEntry describes the write that turns live into expected.
func newEntry(change plan.Change, finding diagnose.Finding, live, expected manifest) entry {
	e := entry{Action: change.Action, Object: change.Object, Hooks: finding.Hooks, Working: finding.Severity == diagnose.Warning}
	e.Temporary, e.Permanent = change.Temporary, change.Permanent
	e.Object.UID, e.Object.ResourceVersion = live.meta().GetUID(), ""
	if expected == nil {
		e.Deleted = live
	}
	for _, edit := range change.Edits {
		path := edit.Path
		if live != nil {
			path = live.anchor(edit)
		}
		e.Fields = append(e.Fields, field{Path: path, Before: live.get(path), After: expected.get(path), Nudge: isNudge(change.Object, edit)})
	}
	return e
}

// holds reports whether live is as the write left it.
func (e *entry) holds(live manifest) bool {
	if e.Action == plan.Delete {
		return live.meta().GetUID() != e.Object.UID || live.meta().GetDeletionTimestamp() != nil
	}
	return live != nil && !slices.ContainsFunc(e.Fields, func(f field) bool { return !sameIn(e.Object, live.get(f.Path), f.After) })
}

// onlyNudges reports whether the write has no lasting meaning of its own.
func (e *entry) onlyNudges() bool {
	if e.Action == plan.Delete {
		return e.Object.Kind == "Pod" // Only the records of earlier releases delete pods.
	}
	return e.Action == plan.Patch && !slices.ContainsFunc(e.Fields, func(f field) bool { return !f.Nudge })
}

func isNudge(object plan.Object, edit plan.Edit) bool {
	return edit.Unread && !isSecret(object) && slices.Contains(edit.Path, plan.Step{Key: "annotations"})
}

func isSecret(object plan.Object) bool { return object.APIVersion == "v1" && object.Kind == "Secret" }

func isWorkload(object plan.Object) bool { return object.Resource().Group == "apps" }

func isAdmission(hook snapshot.HookRef) bool {
	return hook.Kind == snapshot.Validating || hook.Kind == snapshot.Mutating
}

func isRegistration(object plan.Object) bool {
	return slices.Contains([]snapshot.HookKind{snapshot.Mutating, snapshot.Validating, snapshot.Conversion, snapshot.Aggregated}, snapshot.HookKind(object.Kind))
}

// bare drops the preconditions, leaving what names the object.
func bare(object plan.Object) plan.Object {
	object.UID, object.ResourceVersion = "", ""
	return object
}
