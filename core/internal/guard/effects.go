package guard

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// effects says in words what the plan interrupts, and what it starts to enforce.
func (r *review) effects() []string {
	var effects []string
	say := func(format string, args ...any) {
		if effect := fmt.Sprintf(format, args...); !slices.Contains(effects, effect) {
			effects = append(effects, effect)
		}
	}
	withdrawn := false
	for _, change := range r.plan.Changes {
		hooks := prose.HookNames(r.hooksOf(change))
		switch r.destructive(change) {
		case plan.AllowDeleteRegistration:
			say("the API server stops calling %s, so nothing takes its place", hooks)
			withdrawn = true
		case plan.AllowDisableConversion:
			say("objects of %s are relabelled between versions, and no longer converted", hooks)
			withdrawn = true
		case plan.AllowExemptOwnPods:
			say("from now on, the backend's own objects skip %s", hooks)
		}
		if change.Temporary && edits(change, "matchConditions") {
			say("the backend's own objects skip %s until its pods are up", hooks)
		}
		if blockers := r.blockers(change); len(blockers) > 0 {
			say("if %s blocks the write to %s, a match condition exempts that one write while it is made", prose.HookNames(blockers), change.Object)
		}
		if service := r.newService(change); service != nil {
			say("Service %s will be sent the objects that %s is called for", backend.RefTo(service, 0), hooks)
		}
		if w, pods := r.workloadOf(change), r.restarted(change); slices.ContainsFunc(pods, func(p *snapshot.Pod) bool { return p.Ready }) {
			switch {
			case r.stoppedAtOnce(change) >= w.Replicas:
				say("%s serves nothing, on any port, until it has a new pod", w)
			case change.Action == plan.Evict:
				say("pod %s is replaced, and loses its connections", pods[0].Name)
			default:
				say("the pods of %s are replaced, and lose their connections", w)
			}
			if containers := w.Template.Containers; len(containers) > 1 {
				say("containers %s all restart", prose.List(lists.Map(containers, func(c snapshot.Container) string { return c.Name })))
			}
			if w.Template.EmptyDir {
				say("what the emptyDir volumes of %s hold is lost", w)
			}
		}
		if service := r.serviceOf(change); service != nil && (edits(change, "selector") || edits(change, "targetPort")) {
			say("every client of Service %s follows the change", service.Name)
		}
	}
	if skipped := lists.Filter(r.broken, backend.FailsOpen); len(skipped) > 0 && len(r.plan.Changes) > 0 && !r.warning && !withdrawn {
		say("what the API server skips today starts to be enforced: %s", prose.HookNames(skipped))
	}
	return effects
}

// blockers lists the broken hooks that the API server may ask about a change. It asks
// none about a webhook configuration.
func (r *review) blockers(change plan.Change) []*snapshot.Hook {
	resource := change.Object.Resource()
	if r.warning || resource.Group == admissionv1.GroupName {
		return nil
	}
	request := snapshot.Request{Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Namespace: change.Object.Namespace}
	operation := admissionv1.Create
	switch change.Action {
	case plan.Patch:
		operation = admissionv1.Update
	case plan.Delete:
		operation = admissionv1.Delete
	case plan.Evict:
		request.Resource += "/eviction"
	case plan.Create:
	}
	return lists.Filter(r.broken, func(h *snapshot.Hook) bool { return r.Asks(h, request, operation) })
}

// watched names the other registrations whose hooks reach the same pods.
func (r *review) watched() []string {
	if len(r.plan.Changes) == 0 || r.Service == nil {
		return nil
	}
	others := lists.Filter(r.HooksServedBy(r.Workloads), func(h *snapshot.Hook) bool { return !slices.Contains(r.broken, h) })
	return lists.Set(lists.Map(others, func(h *snapshot.Hook) string { return h.Object }))
}
