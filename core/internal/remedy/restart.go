package remedy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/lists"
	"github.com/tenterhook/tenterhook/internal/podspec"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// stamp is an annotation that differs at every diagnosis, and so wakes whoever
// watches the object.
func (r Planner) stamp(metadata plan.Path) plan.Edit {
	return plan.Edit{
		Path:   metadata.Field("metadata", "annotations", "kubectl.kubernetes.io/restartedAt"),
		Unread: true, To: r.Snapshot.Taken.Format(time.RFC3339Nano),
	}
}

// roll applies edits to a workload and sees to it that its pods are replaced. With
// no edits, it is a restart.
func (r Planner) roll(c *changes, w *snapshot.Workload, edits ...plan.Edit) {
	pods := backend.PodsOf(r.Namespace, w)
	// A restart by rollout writes the template, and takes no notice of a budget.
	if len(edits) == 0 && (w.Owner != nil || !backend.Rolls(w.Rollout) || r.ExceededBudget(pods, w.MaxUnavailable) != nil) {
		r.evict(c, w, pods)
		return
	}
	// A new pod cannot start on a node while the old one holds its ports, or repels
	// it. Another node may be free, but a broken pod is no loss.
	crowded := backend.Surges(w.Rollout) && holdsNodePorts(&w.Template) || w.Rollout == snapshot.Spreading && !r.Working
	// The hook cannot admit its own new pods while the old ones are broken, or gone.
	if !r.Working || !backend.Surges(w.Rollout) || crowded {
		r.exempt(c, w, r.Blockers(w))
	}
	if crowded {
		c.patchForNow(workloadObject(w), plan.Edit{Path: plan.Field("spec", "strategy", "rollingUpdate", "maxUnavailable"), Unread: true, To: 1})
	}
	if len(edits) == 0 {
		edits = append(edits, r.stamp(plan.Field("spec", "template")))
	}
	c.patch(workloadObject(w), edits...)
	r.evict(c, w, lists.Filter(pods, func(pod *snapshot.Pod) bool {
		return w.Rollout == snapshot.OnDelete || w.Rollout == snapshot.Ordered && !pod.Ready
	}))
}

// evict replaces some pods of a workload one at a time, those that are not ready first.
func (r Planner) evict(c *changes, w *snapshot.Workload, pods []*snapshot.Pod) {
	for _, ready := range []bool{false, true} {
		for _, pod := range lists.Filter(pods, func(p *snapshot.Pod) bool { return p.Ready == ready }) {
			// One that is stuck tries again by itself, and may then be all that its budget has.
			if budget := r.Budget(pod); !ready && budget != nil && budget.Allowed == 0 {
				continue
			}
			r.exempt(c, w, r.Blockers(w))
			c.write(plan.Evict, objectOf("v1", "Pod", pod.Meta))
		}
	}
}

// holdsNodePorts reports whether a pod keeps a port of its node that its
// successor needs. The kubelet's port is one that it never got.
func holdsNodePorts(spec *snapshot.PodSpec) bool {
	for _, container := range spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 && port.HostPort != backend.KubeletPort {
				return true
			}
		}
	}
	return spec.HostNetwork && slices.ContainsFunc(podspec.Ports(spec), func(port int32) bool { return port != backend.KubeletPort })
}

// Restart is the plan for pods that only need to load their Secret again.
func (r Planner) Restart() plan.Plan {
	workloads := r.Mounters()
	if len(workloads) == 0 {
		return ByHand("restart the pods behind Service %s", r.Name)
	}
	var c changes
	r.restartBad(&c, workloads)
	if len(c) == 0 {
		return ByHand("wait for the pods of %s to try again, or delete them: their disruption budget allows no eviction", prose.List(workloads))
	}
	if len(r.GoodPods()) > 0 {
		return plan.Plan{Summary: "restart the bad pods of " + prose.List(workloads), Changes: c}
	}
	return plan.Plan{Summary: "restart " + prose.List(workloads), Changes: c}
}

// restartBad restarts workloads, but for the replicas that serve well. The other hooks
// that reach them first get the CA of what they will load.
func (r Planner) restartBad(c *changes, workloads []*snapshot.Workload) {
	if ca := r.StoredIssuer(); ca != nil {
		for _, hook := range r.BrokenByRestart() {
			if edit := r.extendBundle(hook, ca); !c.edits(hookObject(hook), edit.Path) {
				*c = append(*c, plan.Change{Action: plan.Patch, Object: hookObject(hook), Edits: []plan.Edit{edit}, Permanent: true})
			}
		}
	}
	good := r.GoodPods()
	for _, w := range workloads {
		pods := backend.PodsOf(r.Namespace, w)
		if bad := lists.Filter(pods, func(p *snapshot.Pod) bool { return !slices.Contains(good, p) }); len(bad) < len(pods) {
			r.evict(c, w, bad)
		} else {
			r.roll(c, w)
		}
	}
}

// thenRestart ends a plan that changes a Secret. Many programs load it once, and
// a mount takes up to two minutes to follow it.
func (r Planner) thenRestart(c changes, summary string, edits ...plan.Edit) plan.Plan {
	workloads := r.Mounters()
	for _, workload := range workloads {
		r.roll(&c, workload, edits...)
	}
	if len(workloads) == 0 {
		return plan.Plan{Summary: summary, Changes: c, Next: "then restart the pods behind Service " + r.Name}
	}
	return plan.Plan{Summary: summary + " and restart " + prose.List(workloads), Changes: c}
}

// wake ends the back-off of the controller that creates a workload's pods, which
// can last a quarter of an hour.
func (r Planner) wake(c *changes, w *snapshot.Workload) {
	object := workloadObject(w)
	if w.Kind == "Deployment" && len(w.Revisions) > 0 {
		object = plan.Object{APIVersion: "apps/v1", Kind: "ReplicaSet", Namespace: w.Namespace, Name: w.Revisions[0].Name}
	}
	c.patch(object, r.stamp(nil))
}

// ScaleUp gives a workload that is at zero one pod.
func (r Planner) ScaleUp(w *snapshot.Workload) plan.Plan {
	var c changes
	r.exempt(&c, w, r.Blockers(w))
	c.patch(workloadObject(w), replace(plan.Field("spec", "replicas"), 0, 1))
	return plan.Plan{Summary: "scale " + w.String() + " to 1", Changes: c, Lasting: lastingFor(w)}
}

// Wake is for a workload whose pods another backend's hook has refused.
func (r Planner) Wake(w *snapshot.Workload) plan.Plan {
	var c changes
	r.wake(&c, w)
	return plan.Plan{Summary: fmt.Sprintf("once hook %s works, have the pods of %s created again", w.Blocked.Hook, w), Changes: c}
}

// SetImage gives a container that runs a sibling's image the one that a person has
// given, or else its earlier one, if that is known.
func (r Planner) SetImage(w *snapshot.Workload, container *snapshot.Container, earlier string, sibling *snapshot.Workload) plan.Plan {
	given := r.given.Set[plan.SetImage]
	p := Ask(plan.SetImage, "REF", "set container %s to its own image, which nothing in the cluster names", container.Name)
	if image := cmp.Or(given, earlier); image != "" {
		var c changes
		r.roll(&c, w, replace(containerPath(container).Field("image"), container.Image, image))
		p = plan.Plan{Summary: fmt.Sprintf("set container %s to %s", container.Name, image), Changes: c, Requested: given != ""}
	}
	p.Lasting = lastingImage(w, sibling, container.Image)
	if given != "" || earlier == "" {
		return p
	}
	p.Summary = fmt.Sprintf("set container %s back to %s", container.Name, earlier)
	if w.Owner == nil {
		return p
	}
	onRequest := Ask(plan.SetImage, earlier, "%s, until its owner writes it again", p.Summary)
	onRequest.Next = fmt.Sprintf("set the image to %s in %s", earlier, p.Lasting)
	return either(p, onRequest)
}

// lastingImage names the owner's field that holds the wrong image. The sibling's
// own field holds the same one, rightly.
func lastingImage(w, sibling *snapshot.Workload, image string) string {
	if w.Owner == nil {
		return Lasting(w.Meta)
	}
	fields := lists.Filter(w.Owner.ImageFields[image], func(field string) bool {
		if strings.Contains(w.Name, sibling.Name) {
			return strings.Contains(field, w.Name)
		}
		return !strings.Contains(field, sibling.Name)
	})
	if len(fields) == 0 {
		return lastingFor(w)
	}
	return w.Owner.String() + ", " + prose.List(fields)
}
