package repair

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// UndoOptions configures [Undo].
type UndoOptions struct {
	// StateDir is where the fix kept its undo record.
	StateDir string
	// Confirm is shown the changes that take back the fix made at a time,
	// before any is made. When nil, they are made.
	Confirm func(ctx context.Context, fixed time.Time, changes []plan.Change) (bool, error)
	// Progress, if set, is told what is being done, a short line at a time.
	Progress func(message string)
}

// Undo reverses the last fix of a cluster that has not been undone. It changes
// nothing if a field that the fix wrote has changed since. After an
// interruption, calling it again finishes the work.
func Undo(ctx context.Context, config *rest.Config, options UndoOptions) (*Reversal, error) {
	a, err := newApplier(config, options.Progress)
	if err != nil {
		return nil, err
	}
	if err := a.open(ctx, options.StateDir); err != nil {
		return nil, err
	}
	defer a.journal.close()
	if a.journal.number == 0 {
		if other, ok := a.journal.lastElsewhere(); ok {
			return nil, fmt.Errorf("no fix of this cluster is on record: the last was made to another cluster, at %s; choose that one with --context or --kubeconfig", other.Cluster.Server)
		}
		return &Reversal{}, nil
	}
	if err := a.journal.load(); err != nil {
		return nil, err
	}
	entries := slices.Clone(a.journal.record.Writes)
	reversal := &Reversal{Record: a.journal.path()}
	if reversal.Changes, err = a.preview(ctx, undoOrder(entries)); err != nil {
		return nil, err
	}
	if options.Confirm != nil && len(reversal.Changes) > 0 {
		if confirmed, err := options.Confirm(ctx, a.journal.record.Started, reversal.Changes); err != nil || !confirmed {
			return reversal, err
		}
	}
	// The undo breaks these hooks again, and then they may block the rest of it.
	ours := hooksOf(entries)
	if err := a.endExemptions(ctx); err != nil {
		return reversal, err
	}
	for _, change := range wayBack(entries) {
		// Without it the pods may not roll, which is no reason to keep the rest.
		if err := a.change(ctx, newJob(diagnose.Finding{Hooks: ours}), change); err != nil {
			a.progress(err.Error())
		}
	}
	if entries = slices.Clone(a.journal.record.Writes); len(entries) > 0 {
		// Should we be interrupted, the entry that goes last knows them all.
		undoOrder(entries)[len(entries)-1].Hooks = ours
	}
	if reversal.Kept, err = a.takeBack(ctx, ctx, entries, ours, true, DefaultTimeout); err != nil {
		return reversal, errors.Join(fmt.Errorf("%w; run undo again to finish", err), a.endTemporary(ctx, a.journal.temporary(nil)))
	}
	err = a.leftovers(ctx)
	reversal.Done = err == nil
	return reversal, err
}

// undoOrder is last write first, in stages: the pods that start must find the old
// Secrets, a caBundle must trust the pods that have yet to stop, and what lets pods
// start must last until they have.
func undoOrder(entries []*entry) []*entry {
	stage := func(e *entry) int {
		switch {
		case e.clearsWay():
			return 3
		case isRegistration(e.Object):
			return 2
		case isWorkload(e.Object):
			return 1
		default:
			return 0
		}
	}
	entries = slices.Clone(entries)
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b *entry) int { return stage(a) - stage(b) })
	return entries
}

// preview plays the whole undo on copies, and returns what it would change.
func (a *applier) preview(ctx context.Context, entries []*entry) ([]plan.Change, error) {
	changes := wayBack(entries)
	for _, e := range a.journal.exemptions() {
		changes = append(changes, plan.Change{
			Action: plan.Patch, Object: configuration(e.Hook.Kind, e.Hook.Object),
			Edits: []plan.Edit{{Path: e.path(), From: "(a temporary exemption for " + e.Object.String() + ")"}},
		})
	}
	copies := map[plan.Object]manifest{}
	for _, e := range entries {
		live, ok := copies[bare(e.Object)]
		if !ok {
			var err error
			if live, err = a.get(ctx, e.Object); err != nil {
				return nil, err
			}
		}
		restored, err := e.reverse(live, true)
		if err == nil && live != nil && restored == nil {
			err = a.checkUnshared(ctx, e.Object, entries)
		}
		if err != nil {
			return nil, fmt.Errorf("nothing was undone: %w; the old values are in %s", err, a.journal.path())
		}
		copies[bare(e.Object)] = restored
		if !reflect.DeepEqual(live, restored) {
			changes = append(changes, e.shown(live, restored))
		}
	}
	return changes, nil
}

// checkUnshared fails if a Secret that the fix gave to one workload has since come to be
// used by another.
func (c cluster) checkUnshared(ctx context.Context, secret plan.Object, entries []*entry) error {
	given := slices.IndexFunc(entries, func(e *entry) bool {
		return e.Object.Namespace == secret.Namespace &&
			slices.ContainsFunc(e.Fields, func(f field) bool { return f.Path.Has("volumes") && f.After == secret.Name })
	})
	if !isSecret(secret) || given < 0 {
		return nil
	}
	pods, err := c.pods(ctx, secret.Namespace, "")
	for _, pod := range pods {
		uses := slices.ContainsFunc(referencesOf(&pod.Spec), func(r reference) bool { return r.kind == secret.Kind && r.name == secret.Name })
		if uses && pod.DeletionTimestamp == nil && workloadOf(&pod) != bare(entries[given].Object) {
			return fmt.Errorf("pod %s has come to use %s since the fix", pod.Name, secret)
		}
	}
	return err
}

// shown describes the reversal of an entry, without a Secret's values.
func (e *entry) shown(live, restored manifest) plan.Change {
	change := plan.Change{Action: plan.Patch, Object: bare(e.Object)}
	switch {
	case live == nil:
		change.Action = plan.Create
	case restored == nil:
		change.Action = plan.Delete
	default:
		for _, f := range e.Fields {
			edit := plan.Edit{Path: f.Path, From: live.get(f.Path), To: restored.get(f.Path)}
			if same(edit.From, edit.To) {
				continue
			}
			if isSecret(e.Object) {
				edit.From, edit.Unread = nil, true
				if !empty(edit.To) {
					edit.To = "(the old value)"
				}
			}
			change.Edits = append(change.Edits, edit)
		}
	}
	return change
}

// reverse returns live without the entry's write, which may never have been
// made or may have been taken back already. What others have changed since is
// an error if strict, and otherwise stays.
func (e *entry) reverse(live manifest, strict bool) (manifest, error) {
	changed := func(what string) (manifest, error) {
		if strict && !e.Temporary {
			return nil, fmt.Errorf("%s since the fix", what)
		}
		return live, nil
	}
	replaced := e.Object.UID != "" && live.meta().GetUID() != e.Object.UID
	switch {
	case e.Permanent, e.onlyNudges() && (live == nil || e.Action == plan.Delete):
		return live, nil
	case e.Action == plan.Delete && live == nil:
		return recreatable(e.Deleted), nil
	case e.Action == plan.Delete && replaced && !reflect.DeepEqual(recreatable(live), recreatable(e.Deleted)):
		return changed(e.Object.String() + " has been created again")
	case e.Action == plan.Delete, e.Action == plan.Create && live == nil:
		return live, nil
	case live == nil:
		return changed(e.Object.String() + " has been deleted")
	case e.Action == plan.Create && (replaced || !e.holds(live)):
		return changed(e.Object.String() + " has changed")
	case e.Action == plan.Create:
		return nil, nil
	}
	restored := live.clone()
	for _, f := range slices.Backward(e.Fields) {
		switch now := live.get(f.Path); {
		case f.Nudge || same(now, f.After):
			if err := restored.set(f.Path, f.Before); err != nil {
				return nil, fmt.Errorf("%s: %w", e.Object, err)
			}
		case strict && !e.Temporary && !same(now, f.Before):
			return changed(fmt.Sprintf("%s has changed %s of %s", managerOf(live, f.Path), f.Path, e.Object))
		}
	}
	return restored, nil
}

// takeBack reverses writes, and drops each from the record. It explains those
// that the API server refuses to reverse. Rollouts are awaited until waiting ends.
func (a *applier) takeBack(ctx, waiting context.Context, entries []*entry, ours []snapshot.HookRef, strict bool, timeout time.Duration) (kept []string, err error) {
	var rolling, working []plan.Object
	for _, e := range undoOrder(entries) {
		switch {
		case e.Working && isRegistration(e.Object) && !e.Temporary:
			// A hook that worked before the fix must work all through the undo.
			if err := a.awaitRollout(waiting, working, timeout); err != nil {
				return kept, fmt.Errorf("%w, and putting the caBundle back now may break the hook", err)
			}
		case e.clearsWay():
			// The old pods may be the ones that never get ready.
			if err := a.awaitRollout(waiting, rolling, min(timeout, propagation)); err != nil {
				a.progress(err.Error())
			}
			rolling = nil
		}
		if e.rolls() {
			if rolling = append(rolling, e.Object); e.Working {
				working = append(working, e.Object)
			}
		}
		var needed bool
		_, err := a.write(ctx, &write{object: e.Object, ours: ours, former: e.Deleted, want: func(live manifest) (manifest, error) {
			restored, err := e.reverse(live, strict)
			needed = needed || !reflect.DeepEqual(live, restored)
			return restored, err
		}})
		switch {
		case apierrors.IsInvalid(err):
			kept = append(kept, fmt.Sprintf("%s stays as the fix left it, because the API server will not take the old value back: %v", e.Object, errors.Unwrap(err)))
		case err != nil:
			return kept, err
		case e.Permanent:
			kept = append(kept, fmt.Sprintf("%s keeps the CA that the fix added, because its hook needs it for the restarted pods", e.Object))
		case e.unsure && !needed:
			continue
		}
		if err := a.journal.forget(e); err != nil {
			return kept, err
		}
	}
	return kept, nil
}
