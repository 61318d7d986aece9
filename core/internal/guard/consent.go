package guard

import (
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// needs lists the flags that a person has yet to give for the plan's writes.
func (r *review) needs() []plan.Need {
	var needs []plan.Need
	for _, change := range r.plan.Changes {
		need := plan.Need{Flag: "allow", Value: r.destructive(change)}
		if service := r.foreignService(change); service != nil && !r.plan.Requested {
			need = plan.Need{Flag: "set", Value: plan.SetService + "=" + backend.RefTo(service, 0).String()}
		}
		if need.Value != "" && !slices.Contains(r.answers.Allow, need.Value) && !slices.Contains(needs, need) {
			needs = append(needs, need)
		}
	}
	// A flag that is for this very repair is a request for it too.
	if r.warning && !r.answers.Warnings && len(r.plan.Changes) > 0 && len(needs) == 0 && !r.requested() {
		needs = append(needs, plan.Need{Flag: "warnings"})
	}
	return needs
}

// destructive returns the consent that a change takes, or "".
func (r *review) destructive(change plan.Change) string {
	removesWebhook := slices.ContainsFunc(change.Edits, func(e plan.Edit) bool { return len(e.Path) == 2 && e.Path.Has("webhooks") })
	switch {
	case len(r.hooksOf(change)) == 0:
	case change.Action == plan.Delete || removesWebhook:
		return plan.AllowDeleteRegistration
	case edits(change, "strategy"):
		return plan.AllowDisableConversion
	case edits(change, "matchConditions") && !change.Temporary:
		return plan.AllowExemptOwnPods
	}
	return ""
}

// requested reports whether the plan is applied only on a person's own word about it.
func (r *review) requested() bool {
	return r.plan.Requested || slices.ContainsFunc(r.plan.Changes, func(change plan.Change) bool {
		consent := r.destructive(change)
		return consent != "" && consent != plan.AllowExemptOwnPods
	})
}

// newService is the Service at which a change points hooks, or nil.
func (r *review) newService(change plan.Change) *snapshot.Service {
	if len(r.hooksOf(change)) == 0 || r.Ref == nil {
		return nil
	}
	ref := *r.Ref
	for _, edit := range change.Edits {
		switch to, _ := edit.To.(string); {
		case edit.Path.Has("service") && edit.Path.Last() == "namespace":
			ref.Namespace = to
		case edit.Path.Has("service") && edit.Path.Last() == "name":
			ref.Name = to
		}
	}
	if ref == *r.Ref {
		return nil
	}
	return backend.FindService(r.Snapshot, ref.String())
}

// foreignService is a new Service that is not shown to be of the hooks' release. That
// their caBundle trusts it shows nothing: a company's CA signs for every team.
func (r *review) foreignService(change plan.Change) *snapshot.Service {
	if service := r.newService(change); service != nil && !r.SameRelease(service) {
		return service
	}
	return nil
}

// weakensHook refuses, whatever the flags, what would have a hook asked less or
// trusted without a check.
func (r *review) weakensHook(change plan.Change) *objection {
	for _, field := range []string{"failurePolicy", "rules", "namespaceSelector", "objectSelector", "insecureSkipTLSVerify"} {
		if len(r.hooksOf(change)) > 0 && edits(change, field) {
			return because("a repair never changes the %s of %s", field, change.Object).instead("%s", r.plan.Summary)
		}
	}
	return nil
}

// workingHook lets a plan do no more to another hook that works than add to its
// caBundle, or exempt the pods that they share, and only where that will stay.
func (r *review) workingHook(change plan.Change) *objection {
	for _, hook := range r.hooksOf(change) {
		if slices.Contains(r.broken, hook) || hook.Service == nil || !r.Accepted(hook) {
			continue
		}
		injected := backend.Injected(hook) || backend.AsksForInjection(hook)
		if edits(change, "annotations") || edits(change, "caBundle") && injected {
			return because("hook %s works, and would lose trust in the same pods", hook.Name).
				instead("have the issuer of the present certificate add %s to it, and put that CA in the caBundle of %s", r.Host, prose.Registrations(r.broken))
		}
	}
	return nil
}
