package repair

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// A temporary change clears the way for a backend's new pods. It is on record like
// any other write, and taken back when the repair ends.

// temporary returns the temporary changes that stand for the sake of some hooks, or
// of any if nil.
func (j *journal) temporary(hooks []snapshot.HookRef) []*entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.record.Writes), func(e *entry) bool {
		return !e.Temporary || hooks != nil && !overlap(e.Hooks, hooks)
	})
}

// endTemporary takes back temporary changes, even after an interrupt.
func (a *applier) endTemporary(ctx context.Context, entries []*entry) error {
	ctx, cancel := a.outlast(ctx, Grace)
	defer cancel()
	if _, err := a.takeBack(ctx, ctx, entries, hooksOf(entries), false, 0); err != nil {
		return fmt.Errorf("a temporary change is still there; run fix or undo again to take it back: %w", err)
	}
	return nil
}

// clearsWay reports whether new pods may depend on a write.
func (e *entry) clearsWay() bool {
	return e.Temporary || slices.ContainsFunc(e.Fields, func(f field) bool { return slices.Contains(f.Path, plan.Step{Key: "matchConditions"}) })
}

// rolls reports whether a write, or taking it back, replaces pods.
func (e *entry) rolls() bool {
	return isWorkload(e.Object) && slices.ContainsFunc(e.Fields, func(f field) bool { return slices.Contains(f.Path, plan.Step{Key: "template"}) })
}

// wayBack returns the temporary changes that an undo has to make again, because the
// pods that it brings back meet the same obstacles as those of the fix did.
func wayBack(entries []*entry) (changes []plan.Change) {
	if !slices.ContainsFunc(entries, (*entry).rolls) {
		return nil
	}
	for _, e := range entries {
		for _, change := range e.Needed {
			if !slices.ContainsFunc(changes, func(c plan.Change) bool { return reflect.DeepEqual(c, change) }) {
				changes = append(changes, change)
			}
		}
	}
	return changes
}

func hooksOf(entries []*entry) (hooks []snapshot.HookRef) {
	for _, e := range entries {
		for _, hook := range e.Hooks {
			if !slices.Contains(hooks, hook) {
				hooks = append(hooks, hook)
			}
		}
	}
	return hooks
}
