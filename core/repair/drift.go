package repair

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenterhook/tenterhook/core/plan"
)

// drift is a write of ours that something else has since overwritten.
type drift struct {
	// what says who changed which field.
	what string
	// putBack is set when the old value is there again, and not a third one.
	putBack bool
	// fillable is set for a certificate or a caBundle, where an owner's own
	// value is as good as ours if it works.
	fillable bool
}

// rank orders drifts by how surely they undo a repair.
func (d drift) rank() int {
	switch {
	case d.what == "":
		return 0
	case !d.putBack:
		return 1
	case d.fillable:
		return 2
	default:
		return 3
	}
}

func fillable(object plan.Object, path plan.Path) bool {
	return isSecret(object) || len(path) > 0 && path[len(path)-1].Key == "caBundle"
}

// drift returns the gravest drift among a job's writes, and whether any of the
// objects has an owner that may yet react.
func (c cluster) drift(ctx context.Context, entries []*entry) (worst drift, owned bool, err error) {
	for _, e := range entries {
		if e.onlyNudges() || e.Temporary {
			continue
		}
		live, err := c.get(ctx, e.Object)
		if err != nil {
			return drift{}, false, err
		}
		owned = owned || len(live.meta().GetOwnerReferences())+len(e.Deleted.meta().GetOwnerReferences()) > 0
		for _, d := range e.drifts(live) {
			if d.rank() > worst.rank() {
				worst = d
			}
		}
	}
	return worst, owned, nil
}

func (e *entry) drifts(live manifest) []drift {
	switch {
	case e.Action == plan.Delete && live != nil && live.meta().GetUID() != e.Object.UID:
		// A Secret is deleted so that its owner makes it again.
		return []drift{{what: fmt.Sprintf("%s created %s again", managerOf(live, nil), e.Object), putBack: !isSecret(e.Object)}}
	case e.Action != plan.Delete && live == nil:
		return []drift{{what: fmt.Sprintf("something deleted %s", e.Object), putBack: e.Action == plan.Create, fillable: isSecret(e.Object)}}
	}
	var drifts []drift
	for _, f := range e.Fields {
		now := live.get(f.Path)
		if f.Nudge || same(now, f.After) {
			continue
		}
		d := drift{putBack: same(now, f.Before), fillable: fillable(e.Object, f.Path)}
		format := "%s overwrote %s of %s"
		if d.putBack {
			format = "%s put back %s of %s"
		}
		d.what = fmt.Sprintf(format, managerOf(live, f.Path), f.Path, e.Object)
		drifts = append(drifts, d)
	}
	return drifts
}

// managerOf names who last wrote a field. Nobody owns a field that was removed,
// so for that it is the object's latest writer.
func managerOf(live manifest, path plan.Path) string {
	name, latest, best := "something", time.Time{}, 0
	for _, managed := range live.meta().GetManagedFields() {
		var fields map[string]any
		if managed.Manager == fieldManager || managed.Subresource == "status" || managed.Time == nil ||
			managed.FieldsV1 == nil || json.Unmarshal(managed.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if depth := ownedDepth(fields, path); depth > best || depth == best && !managed.Time.Time.Before(latest) {
			name, latest, best = fmt.Sprintf("field manager %q", managed.Manager), managed.Time.Time, depth
		}
	}
	return name
}

// ownedDepth returns how far a set of managed fields follows a path: to its end, to
// a value that is owned as a whole, or to a list that is keyed other than by
// name. It is 0 for a set that has other fields only.
func ownedDepth(fields map[string]any, path plan.Path) int {
	for depth, step := range path {
		if step.Index != nil || len(fields) == 0 {
			return depth
		}
		key := "f:" + step.Key
		if step.Name != "" {
			key = fmt.Sprintf(`k:{"name":%q}`, step.Name)
		}
		var ok bool
		if fields, ok = fields[key].(map[string]any); !ok {
			return 0
		}
	}
	return len(path)
}
