package repair

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// reload makes sure that the API server acts on a changed admission configuration,
// and does nothing to any other object.
//
// The API server caches what it builds from each. If one changes while it is
// rebuilding for the sake of another, it may cache the old version, and keep that
// until its resync ten minutes later. No probe shows this of a hook that fails open.
// Only a write that changes something clears the cache, so this adds a match
// condition that exempts nothing, and removes it.
func (a *applier) reload(ctx context.Context, object plan.Object) {
	hook := snapshot.HookRef{Kind: snapshot.HookKind(object.Kind), Object: object.Name}
	if !isAdmission(hook) {
		return
	}
	live, err := a.get(ctx, object)
	if webhooks, _ := live["webhooks"].([]any); len(webhooks) > 0 {
		first, _ := webhooks[0].(map[string]any)
		hook.Name, _ = first["name"].(string)
		// Two repairs may share a configuration, and each removes its own condition.
		e := exemption{Hook: hook, Condition: conditionPrefix + "reload-" + rand.String(6), Object: configuration(hook.Kind, hook.Object)}
		err = a.addCondition(ctx, e, "true")
		a.liftExemptions(ctx, func(other exemption) bool { return other == e })
	}
	if err != nil {
		a.progress(fmt.Sprintf("could not have the API server read %s again: %v", object, err))
	}
}

func isAdmission(hook snapshot.HookRef) bool {
	return hook.Kind == snapshot.Validating || hook.Kind == snapshot.Mutating
}
