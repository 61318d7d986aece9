package repair

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/diagnose"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// noticing is far longer than the API server takes to see a changed configuration.
const noticing = 2 * time.Second

// reload has the API server read the configurations of admission hooks again.
//
// It caches what it builds from each. If one changes while it is rebuilding for the
// sake of another, it may cache the old version, and keep that until its resync ten
// minutes later. Only a write that changes something clears the cache, so this adds
// a match condition that exempts nothing, and removes it.
func (a *applier) reload(ctx context.Context, hooks []snapshot.HookRef) {
	done := map[string]bool{}
	for _, hook := range snapshot.Filter(hooks, isAdmission) {
		e := exemption{Hook: hook, Condition: conditionPrefix + "reload", Object: configuration(hook.Kind, hook.Object)}
		name := e.Object.String()
		if done[name] {
			continue
		}
		done[name] = true
		a.progress("having the API server read " + name + " again")
		if err := a.addCondition(ctx, e, "true"); err != nil {
			a.progress(fmt.Sprintf("could not do so: %v", err))
		}
		a.liftExemptions(ctx, func(other exemption) bool { return other == e })
	}
}

func isAdmission(hook snapshot.HookRef) bool {
	return hook.Kind == snapshot.Validating || hook.Kind == snapshot.Mutating
}

// mayBeUnnoticed reports whether a fault that is still in sight could be that of an
// earlier version of the job's configurations.
func (j *job) mayBeUnnoticed(s sight) bool {
	if !j.applied || s.finding == nil || s.awaited != "" && s.refusedBy == "" {
		return false
	}
	// An injector's write of the caBundle can be missed as well as ours.
	return s.finding.Cause == diagnose.Unexplained || slices.ContainsFunc(j.entries, func(e *entry) bool { return isRegistration(e.Object) })
}
