package guard

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// sharedPort keeps a port of a Service leading to what answers there, unless that is
// the pod's health or metrics port, behind a Service port that is meant for neither.
func (r *review) sharedPort(change plan.Change) *objection {
	service := r.serviceOf(change)
	for _, edit := range change.Edits {
		if service == nil || edit.Path.Last() != "targetPort" {
			continue
		}
		port := service.Ports[*edit.Path[2].Index]
		for _, pod := range backend.PodsBehind(r.Namespace, service) {
			// A name for the same port takes only the pods that lack it out of this one.
			if name, _ := edit.To.(string); name != "" && podspec.Target(&pod.Spec, intstr.FromString(name)) == podspec.Target(&pod.Spec, port.TargetPort) || !r.Serves(pod, port) {
				continue
			}
			users := r.PortUsers(service, port)
			if len(users) > 0 || !r.Misrouted(pod, port) {
				return because("port %d of Service %s leads to something else in pod %s%s", port.Port, service.Name, pod.Name, usedBy(users)).
					instead("give the webhook a port of its own in Service %s, and set that in %s", service.Name, prose.Registrations(r.broken))
			}
		}
	}
	return nil
}

func usedBy(users []string) string {
	if len(users) == 0 {
		return ""
	}
	return ", for " + prose.List(lists.Set(users))
}

// exposedPods puts no new pod behind another port of the Service that is open to the
// outside.
func (r *review) exposedPods(change plan.Change) *objection {
	service, edit := r.serviceOf(change), editOf(change, "selector")
	if service == nil || edit == nil {
		return nil
	}
	selector, _ := edit.To.(map[string]string)
	added := slices.ContainsFunc(r.Namespace.Workloads, func(w *snapshot.Workload) bool {
		return labels.SelectorFromSet(selector).Matches(labels.Set(w.PodLabels)) && !labels.SelectorFromSet(service.Selector).Matches(labels.Set(w.PodLabels))
	})
	for _, port := range service.Ports {
		if users := r.PortUsers(service, port); added && port.Port != r.Ref.Port && len(users) > 0 {
			return because("port %d of Service %s would lead to other pods too%s", port.Port, service.Name, usedBy(users)).
				instead("if that is meant, %s", r.plan.Summary)
		}
	}
	return nil
}

// narrowedService takes no pod from a port of the Service that it serves.
func (r *review) narrowedService(change plan.Change) *objection {
	service, edit := r.serviceOf(change), editOf(change, "selector")
	if service == nil || edit == nil {
		return nil
	}
	next := &snapshot.Service{}
	next.Selector, _ = edit.To.(map[string]string)
	for _, pod := range backend.PodsBehind(r.Namespace, service) {
		for _, port := range service.Ports {
			users := r.PortUsers(service, port)
			if !backend.Selects(next, pod.Labels) && r.Serves(pod, port) && (port.Port != r.Ref.Port || len(users) > 0) {
				return because("pod %s serves port %d of Service %s%s", pod.Name, port.Port, service.Name, usedBy(users)).
					instead("give the webhook a Service of its own, with the selector %s and a certificate for its name, and set that in %s",
						labels.Set(next.Selector), prose.Registrations(r.broken))
			}
		}
	}
	return nil
}
