package repair

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// handBack is the follow-up that a write is owed. The API server gives each field that
// a request changes to its sender, whatever managedFields the request holds, and an
// installer's next server-side apply would conflict with us. So it takes another.
type handBack struct {
	Object plan.Object `json:"object"`
	// Installers are the entries of managedFields that applied it before the write.
	Installers managers `json:"installers,omitempty"`
	// Hooks are those that the follow-up may be exempted from.
	Hooks []snapshot.HookRef `json:"hooks,omitempty"`
}

// FollowUps returns how many writes follow a change. They alter nothing but the
// object's metadata.managedFields.
//
// The first hands the fields back. A webhook configuration always gets two: if one
// changes while the API server is rebuilding its cache for the sake of another, it may
// keep the old version for ten minutes, which no probe shows of a hook that fails open.
// Any stored change clears that, provided that the rebuild has ended.
func FollowUps(change plan.Change) int {
	switch {
	case change.Action != plan.Create && change.Action != plan.Patch:
		return 0
	case isConfiguration(change.Object):
		return 2
	default:
		return 1
	}
}

func isConfiguration(object plan.Object) bool {
	return isAdmission(snapshot.HookRef{Kind: snapshot.HookKind(object.Kind)})
}

// owe puts a write's follow-up on record.
func (a *applier) owe(w *write, live manifest) error {
	if live == nil {
		live = w.former
	}
	next := &handBack{Object: bare(w.object), Installers: managers(live.meta().GetManagedFields()).installers(), Hooks: w.ours}
	if slices.ContainsFunc(w.owed, func(h *handBack) bool { return reflect.DeepEqual(h, next) }) {
		return nil
	}
	w.owed = append(w.owed, next)
	return a.journal.update(func(r *record) { r.HandBacks = append(r.HandBacks, next) })
}

// tryHandBack makes the follow-ups that an object is owed, once. It reports whether its
// error is worth another try.
func (a *applier) tryHandBack(ctx context.Context, object plan.Object) (again bool, err error) {
	owed := slices.DeleteFunc(a.journal.handBacks(), func(h *handBack) bool { return h.Object != bare(object) })
	if len(owed) == 0 {
		return false, nil
	}
	live, err := a.get(ctx, object)
	if err != nil {
		return false, err
	}
	steps, err := followUps(object, live, owed)
	for _, step := range steps {
		desired := live.clone()
		desired.meta().SetManagedFields(step)
		stored, failure := a.send(ctx, object, live, desired)
		if err = refusal(failure, object, live, desired); err != nil {
			break
		}
		live = stored
	}
	if _, blocked := errors.AsType[*blockedError](err); len(steps) > 0 && err != nil && (blocked || worthRetrying(err)) {
		return true, err
	}
	// A refusal for good is not kept, to stand in the way of every later run.
	return false, errors.Join(err, a.journal.settle(owed))
}

// followUps returns the managedFields to write, in turn.
func followUps(object plan.Object, live manifest, owed []*handBack) ([]managers, error) {
	if live == nil {
		return nil, nil
	}
	var earlier managers
	for _, h := range owed {
		earlier = append(earlier, h.Installers...)
	}
	now := managers(live.meta().GetManagedFields())
	others, err := now.handedBack(earlier)
	if err != nil {
		return nil, fmt.Errorf("read the managedFields of %s: %w", object, err)
	}
	final := others
	if len(final) == 0 {
		// With no entry at all, the next apply would give every field to a manager
		// "before-first-apply", and conflict with that.
		final = managers{placeholder(object.APIVersion, "nothing")}
	}
	switch {
	case isConfiguration(object):
		return []managers{append(slices.Clone(others), placeholder(object.APIVersion, "reload")), final}, nil
	case len(now)+len(others) == 0 || reflect.DeepEqual(now, final):
		return nil, nil
	default:
		return []managers{final}, nil
	}
}

// handBackAll makes the follow-ups that are still on record, and fails if one remains.
func (a *applier) handBackAll(ctx context.Context) (err error) {
	for _, h := range a.journal.handBacks() {
		failure := a.retryWrite(ctx, h.Object, h.Hooks, func() (bool, error) { return a.tryHandBack(ctx, h.Object) })
		if failure != nil && err == nil {
			err = fmt.Errorf("field manager %s may still own fields of %s; run fix or undo again to hand them back: %w", fieldManager, h.Object, failure)
		}
	}
	return err
}

func (j *journal) handBacks() []*handBack {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.record.HandBacks)
}

// settle drops follow-ups from the record.
func (j *journal) settle(owed []*handBack) error {
	if len(owed) == 0 {
		return nil
	}
	return j.update(func(r *record) {
		r.HandBacks = slices.DeleteFunc(r.HandBacks, func(h *handBack) bool { return slices.Contains(owed, h) })
	})
}
