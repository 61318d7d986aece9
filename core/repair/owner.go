package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/plan"
)

// A plan empties or deletes a Secret so that its owner fills it. Only trying shows
// whether this owner does.

// errIgnored is a Secret that its owner has not filled.
var errIgnored = errors.New("its owner issued no new certificate")

func ignored(secret plan.Object) *unusableError {
	return &unusableError{secret, "was not filled again"}
}

// headStart is how long an owner has to fill an emptied Secret before it is restarted.
const headStart = 3 * time.Second

// unfilled reports whether a write left a Secret for its owner to fill, and that has
// yet to happen.
func (e *entry) unfilled(live manifest) bool {
	if !isSecret(e.Object) {
		return false
	}
	values := slices.DeleteFunc(slices.Clone(e.Fields), func(f field) bool { return f.Path[0].Key != "data" })
	if slices.ContainsFunc(values, func(f field) bool { return !blank(f.After) || !blank(live.get(f.Path)) }) {
		return false
	}
	return len(values) > 0 || e.Action != plan.Patch && blank(live["data"])
}

// blank reports whether a Secret's value, or each of its values, is empty.
func blank(value any) bool {
	values, ok := value.(map[string]any)
	for _, v := range values {
		if !empty(v) {
			return false
		}
	}
	return ok || empty(value)
}

// unfilled names a Secret that writes have left for its owner, if there still is one.
func (c cluster) unfilled(ctx context.Context, entries []*entry) (*entry, error) {
	for _, e := range entries {
		if !e.unfilled(nil) {
			continue
		}
		if live, err := c.get(ctx, e.Object); err != nil || e.unfilled(live) {
			return e, err
		}
	}
	return nil, nil
}

// awaitOwner gives an owner its chance before pods are replaced. New pods could not
// even start without a deleted Secret. An emptied one may be filled only at a start.
func (a *applier) awaitOwner(ctx context.Context, j *job, timeout time.Duration) error {
	e, err := a.unfilled(ctx, j.entries)
	if e == nil || err != nil {
		return err
	}
	patience := headStart
	if e.Action == plan.Delete {
		patience = propagation
	}
	err = a.await(ctx, min(timeout, patience), func() (string, error) {
		if left, err := a.unfilled(ctx, j.entries); left == nil {
			return "", err
		}
		return "the owner of " + e.Object.String() + " to fill it", nil
	})
	switch {
	case !errors.Is(err, errWaited):
		return err
	case e.Action == plan.Delete:
		return fmt.Errorf("%w: %w", ignored(e.Object), errIgnored)
	default:
		return nil
	}
}
