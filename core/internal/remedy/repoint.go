package remedy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Repoint has the hooks call another Service, or another port.
func (r Planner) Repoint(to snapshot.ServiceRef) plan.Plan {
	var c changes
	for _, hook := range r.Hooks {
		service := clientConfig(hook).Field("service")
		for _, edit := range []plan.Edit{
			replace(service.Field("namespace"), r.Ref.Namespace, to.Namespace),
			replace(service.Field("name"), r.Ref.Name, to.Name),
			replace(service.Field("port"), r.Ref.Port, to.Port),
		} {
			if edit.From != edit.To {
				c.patch(hookObject(hook), edit)
			}
		}
	}
	return plan.Plan{Summary: "point " + prose.Registrations(r.Hooks) + " at Service " + to.String(), Changes: c, Lasting: Lasting(r.Hooks[0].Meta)}
}

// Reach leads the hooks to a port of a pod: by a port of the Service that leads there
// already, by moving their own port's target, or by a new port.
func (r Planner) Reach(pod *snapshot.Pod, port int32) plan.Plan {
	var moved changes
	moved.patch(serviceObject(r.Service), targetEdit(r.Service, backend.PortIndex(r.Service, r.Ref.Port), port))
	retarget := plan.Plan{Summary: fmt.Sprintf("set the targetPort of Service %s to %d", r.Service.Name, port), Changes: moved}
	if r.Working && r.Served != nil {
		// The API server trusts the wrong port, and keeps its connection there alive.
		retarget = r.thenRestart(moved, retarget.Summary)
	}
	retarget.Lasting = Lasting(r.Service.Meta)
	if r.Hooks[0].URL != "" {
		return retarget
	}
	ports := r.Service.Ports
	if i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool {
		return p.Protocol == corev1.ProtocolTCP && podspec.Target(&pod.Spec, p.TargetPort) == port
	}); i >= 0 {
		return either(r.CallPort(ports[i].Port), retarget)
	}
	if backend.PortIndex(r.Service, port) >= 0 {
		return retarget
	}
	var c changes
	at := plan.Field("spec", "ports")
	if ports[0].Name == "" {
		// A Service with several ports must name them all.
		c.patch(serviceObject(r.Service), replace(at.At(0).Field("name"), "", "port-"+strconv.Itoa(int(ports[0].Port))))
	}
	c.patch(serviceObject(r.Service), plan.Edit{Path: at.Named("tenterhook-" + strconv.Itoa(int(port))), To: map[string]any{
		"name": "tenterhook-" + strconv.Itoa(int(port)), "port": port, "protocol": "TCP", "targetPort": port,
	}})
	added := r.CallPort(port)
	added.Summary, added.Changes = fmt.Sprintf("add port %d to Service %s, and %s", port, r.Service.Name, added.Summary), append(c, added.Changes...)
	return either(retarget, added)
}

// CallPort has the hooks call another port of their Service.
func (r Planner) CallPort(port int32) plan.Plan {
	p := r.Repoint(backend.RefTo(r.Service, port))
	p.Summary = fmt.Sprintf("call port %d in %s", port, prose.Registrations(r.Hooks))
	return p
}

func targetEdit(service *snapshot.Service, index int, port any) plan.Edit {
	return replace(plan.Field("spec", "ports").At(index).Field("targetPort"), service.Ports[index].TargetPort, port)
}

// Select has the Service lead to the pods of one workload alone.
func (r Planner) Select(intended *snapshot.Workload, selector map[string]string) plan.Plan {
	if maps.Equal(selector, r.Service.Selector) {
		return ByHand("give the pods of %s a label of their own, and add it to the selector of Service %s", intended, r.Name)
	}
	var c changes
	c.patch(serviceObject(r.Service), replace(plan.Field("spec", "selector"), r.Service.Selector, selector))
	p := plan.Plan{Summary: "select the pods of " + intended.String(), Changes: c, Lasting: Lasting(r.Service.Meta)}
	if name := r.ownPortName(intended); name != "" {
		var c changes
		c.patch(serviceObject(r.Service), targetEdit(r.Service, backend.PortIndex(r.Service, r.Ref.Port), name))
		p = either(p, plan.Plan{Summary: fmt.Sprintf("set the targetPort to the name %s, which only the pods of %s have", name, intended), Changes: c, Lasting: p.Lasting})
	}
	return p
}

// ownPortName is a name for the target port that, of the selected pods, only those of
// one workload declare, or "". A pod that lacks a named port gets none of its traffic.
func (r Planner) ownPortName(intended *snapshot.Workload) string {
	target, ok := r.TargetPort()
	if !ok || !slices.Contains(r.Workloads, intended) {
		return ""
	}
	port := podspec.Target(&intended.Template, target)
	for _, name := range podspec.PortNames(&intended.Template, port) {
		declares := func(pod *snapshot.Pod) bool { return podspec.Target(&pod.Spec, intstr.FromString(name)) != 0 }
		if name != "" && podspec.Target(&intended.Template, intstr.FromString(name)) == port &&
			!slices.ContainsFunc(r.Backend.Pods, func(pod *snapshot.Pod) bool {
				return declares(pod) != (backend.WorkloadOf(r.Namespace, pod) == intended)
			}) {
			return name
		}
	}
	return ""
}

// SetPath has hooks call the path that a person has given.
func (r Planner) SetPath(hooks []*snapshot.Hook, path string) plan.Plan {
	var c changes
	for _, hook := range hooks {
		edit := replace(clientConfig(hook).Field("service", "path"), hook.Path, path)
		if hook.URL != "" {
			edit = replace(clientConfig(hook).Field("url"), hook.URL+hook.Path, hook.URL+path)
		}
		c.patch(hookObject(hook), edit)
	}
	return plan.Plan{Summary: "set the path of " + prose.Registrations(hooks) + " to " + path, Changes: c, Lasting: Lasting(hooks[0].Meta), Requested: true}
}
