package repair

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenterhook/tenterhook/core/plan"
)

// A plan writes a custom resource so that its controller does the rest. That the
// CRD is there does not show that the controller is; only trying does.

func isCustom(object plan.Object) bool {
	group := object.Resource().Group
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// sameIn is [same], but in a custom resource an empty value is kept, and has a
// meaning, as in "selfSigned: {}".
func sameIn(object plan.Object, a, b any) bool {
	if isCustom(object) {
		return reflect.DeepEqual(a, b)
	}
	return same(a, b)
}

// unusableError is an object that a plan counts on in vain.
type unusableError struct {
	object plan.Object
	reason string
}

func (e *unusableError) Error() string { return e.object.String() + " " + e.reason }

// reusable fails unless a custom resource is already as a change would create it.
func reusable(live manifest, change plan.Change) error {
	if slices.ContainsFunc(change.Edits, func(edit plan.Edit) bool { return !sameIn(change.Object, live.get(edit.Path), edit.To) }) {
		return &unusableError{change.Object, "exists already, with other settings"}
	}
	return nil
}

// awaitController waits until a custom resource's status speaks of its present spec.
func (c cluster) awaitController(ctx context.Context, object plan.Object, timeout time.Duration) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		live, err := c.get(ctx, object)
		conditions, _ := live.get(plan.Field("status", "conditions")).([]any)
		return slices.ContainsFunc(conditions, func(condition any) bool {
			return child(condition, plan.Step{Key: "observedGeneration"}) == live.meta().GetGeneration()
		}), err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return &unusableError{object, fmt.Sprintf("was taken up by no controller in %s", timeout)}
	}
	return err
}
