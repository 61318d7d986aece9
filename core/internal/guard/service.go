package guard

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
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

// closedPort leads a Service to no port that the pods' NetworkPolicies keep shut.
func (r *review) closedPort(change plan.Change) *objection {
	service, target := r.serviceOf(change), addedPort(change)["targetPort"]
	if edit := editOf(change, "targetPort"); edit != nil {
		target = edit.To
	}
	port, numbered := target.(int32)
	if service == nil || !numbered {
		return nil
	}
	for _, pod := range backend.PodsBehind(r.Namespace, service) {
		policies := r.Policies(pod)
		if len(policies) > 0 && !slices.ContainsFunc(policies, func(p *snapshot.Policy) bool {
			return slices.ContainsFunc(p.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool { return backend.CoversPort(rule, pod, port) })
		}) {
			return because("no NetworkPolicy of pod %s opens port %d", pod.Name, port).
				instead("open TCP port %d to the control plane in NetworkPolicy %s, and run fix again", port, policies[0].Name)
		}
	}
	return nil
}

// publishedPort adds no port to a Service whose every port is open to the outside.
func (r *review) publishedPort(change plan.Change) *objection {
	service := r.serviceOf(change)
	if service == nil || addedPort(change) == nil {
		return nil
	}
	if users := r.PortUsers(service, corev1.ServicePort{}); len(users) > 0 {
		return because("a new port of Service %s would be published%s", service.Name, usedBy(users)).
			instead("give the webhook a ClusterIP Service of its own, with a certificate for its name, and set that in %s", prose.Registrations(r.broken))
	}
	return nil
}

// addedPort is the item that a change adds to a Service's ports, or nil.
func addedPort(change plan.Change) map[string]any {
	for _, edit := range change.Edits {
		if port, ok := edit.To.(map[string]any); ok && edit.Path.Has("ports") {
			return port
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
	next := &snapshot.Service{}
	next.Selector, _ = edit.To.(map[string]string)
	added := slices.ContainsFunc(r.Namespace.Workloads, func(w *snapshot.Workload) bool {
		return backend.Selects(next, w.PodLabels) && !backend.Selects(service, w.PodLabels)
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
