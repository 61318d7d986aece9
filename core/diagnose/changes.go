package diagnose

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/tenterhook/tenterhook/core/internal/prose"
	"github.com/tenterhook/tenterhook/core/pki"
	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
)

// This file holds the pieces that plans are made of.

func objectOf(apiVersion, kind string, meta snapshot.Meta) plan.Object {
	return plan.Object{APIVersion: apiVersion, Kind: kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID}
}

func serviceObject(service *snapshot.Service) plan.Object {
	return objectOf("v1", "Service", service.Meta)
}

func workloadObject(w *snapshot.Workload) plan.Object { return objectOf("apps/v1", w.Kind, w.Meta) }

// secretObject is guarded as a whole, because its values are not known.
func secretObject(secret *snapshot.Secret) plan.Object {
	object := objectOf("v1", "Secret", secret.Meta)
	object.ResourceVersion = secret.ResourceVersion
	return object
}

func hookObject(hook *snapshot.Hook) plan.Object {
	return objectOf(hook.Kind.Resource().Group+"/v1", string(hook.Kind), hook.Meta)
}

// clientConfig leads to the fields that hold a hook's service, url and caBundle.
func clientConfig(hook *snapshot.Hook) plan.Path {
	switch {
	case hook.CRD != nil:
		return plan.Field("spec", "conversion", "webhook", "clientConfig")
	case hook.API != nil:
		return plan.Field("spec")
	}
	return plan.Field("webhooks").Named(hook.Name).Field("clientConfig")
}

var podSpec = plan.Field("spec", "template", "spec")

func containerPath(container *snapshot.Container) plan.Path {
	if container.Init {
		return podSpec.Field("initContainers").Named(container.Name)
	}
	return podSpec.Field("containers").Named(container.Name)
}

// changes collects writes, one for each object, in the order of their first edit.
type changes []plan.Change

func (c *changes) write(action plan.Action, object plan.Object, edits ...plan.Edit) {
	i := slices.IndexFunc(*c, func(other plan.Change) bool {
		return other.Action == action && !other.Temporary && other.Object.String() == object.String()
	})
	if i < 0 {
		i, *c = len(*c), append(*c, plan.Change{Action: action, Object: object})
	}
	change := &(*c)[i]
	for _, edit := range edits {
		if !c.edits(object, edit.Path) {
			change.Edits = append(change.Edits, edit)
		}
	}
}

// edits reports whether a field is written already.
func (c *changes) edits(object plan.Object, path plan.Path) bool {
	return slices.ContainsFunc(*c, func(change plan.Change) bool {
		return change.Object.String() == object.String() && slices.ContainsFunc(change.Edits, func(e plan.Edit) bool { return e.Path.String() == path.String() })
	})
}

func (c *changes) patch(object plan.Object, edits ...plan.Edit) {
	c.write(plan.Patch, object, edits...)
}

// patchForNow adds edits that last only until the backend's new pods are up.
func (c *changes) patchForNow(object plan.Object, edits ...plan.Edit) {
	*c = append(*c, plan.Change{Action: plan.Patch, Object: object, Edits: edits, Temporary: true})
}

// either is the first of some ways that the guard lets pass.
func either(first plan.Plan, others ...plan.Plan) plan.Plan {
	if first.Else != nil {
		others = append([]plan.Plan{*first.Else}, others...)
	}
	if len(others) > 0 {
		first.Else = new(either(others[0], others[1:]...))
	}
	return first
}

// replace is the edit of a field whose present value is known.
func replace(path plan.Path, from, to any) plan.Edit {
	if from == "" {
		from = nil
	}
	return plan.Edit{Path: path, From: from, To: to}
}

// encoded is certificates as the JSON form of a bytes field.
func encoded(certs snapshot.Certificates) any {
	if len(certs) == 0 {
		return nil
	}
	return base64.StdEncoding.EncodeToString(pki.Encode(certs...))
}

// extendBundle adds CAs to a hook's caBundle. Those that are there and still
// valid stay, because other replicas may depend on them.
func (q *inquiry) extendBundle(hook *snapshot.Hook, cas ...*x509.Certificate) plan.Edit {
	edit := plan.Edit{
		Path:   clientConfig(hook).Field("caBundle"),
		To:     encoded(append(q.Unexpired(hook.CABundle.Certs), cas...)),
		Unread: hook.CABundle.Stray,
	}
	if !edit.Unread {
		edit.From = encoded(hook.CABundle.Certs)
	}
	return edit
}

// stamp is an annotation that differs at every diagnosis, and so wakes whoever
// watches the object.
func (q *inquiry) stamp(metadata plan.Path) plan.Edit {
	return plan.Edit{
		Path:   metadata.Field("metadata", "annotations", "kubectl.kubernetes.io/restartedAt"),
		Unread: true, To: q.Snapshot.Taken.Format(time.RFC3339Nano),
	}
}

// roll applies edits to a workload and sees to it that its pods are replaced. With
// no edits, it is a restart.
func (q *inquiry) roll(c *changes, w *snapshot.Workload, edits ...plan.Edit) {
	pods := q.Namespace.PodsOf(w)
	// A restart by rollout writes the template, and takes no notice of a budget.
	if len(edits) == 0 && (w.Owner != nil || !w.Rollout.Rolls() || q.Overdrawn(pods, w.MaxUnavailable) != nil) {
		q.evict(c, w, pods)
		return
	}
	// A new pod cannot start on a node while the old one holds its ports, or repels
	// it. Another node may be free, but a broken pod is no loss.
	crowded := w.Rollout.Surges() && holdsNodePorts(&w.Template) || w.Rollout == snapshot.Spreading && !q.Working
	// The hook cannot admit its own new pods while the old ones are broken, or gone.
	if !q.Working || !w.Rollout.Surges() || crowded {
		q.exempt(c, w, q.blockers(w))
	}
	if crowded {
		c.patchForNow(workloadObject(w), plan.Edit{Path: plan.Field("spec", "strategy", "rollingUpdate", "maxUnavailable"), Unread: true, To: 1})
	}
	if len(edits) == 0 {
		edits = append(edits, q.stamp(plan.Field("spec", "template")))
	}
	c.patch(workloadObject(w), edits...)
	q.evict(c, w, snapshot.Filter(pods, func(pod *snapshot.Pod) bool {
		return w.Rollout == snapshot.OnDelete || w.Rollout == snapshot.Ordered && !pod.Ready
	}))
}

// evict replaces some pods of a workload one at a time, those that are not ready first.
func (q *inquiry) evict(c *changes, w *snapshot.Workload, pods []*snapshot.Pod) {
	for _, ready := range []bool{false, true} {
		for _, pod := range snapshot.Filter(pods, func(p *snapshot.Pod) bool { return p.Ready == ready }) {
			q.exempt(c, w, q.blockers(w))
			c.write(plan.Evict, objectOf("v1", "Pod", pod.Meta))
		}
	}
}

// holdsNodePorts reports whether a pod keeps a port of its node that its
// successor needs. The kubelet's port is one that it never got.
func holdsNodePorts(spec *snapshot.PodSpec) bool {
	for _, container := range spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 && port.HostPort != kubeletPort {
				return true
			}
		}
	}
	return spec.HostNetwork && slices.ContainsFunc(spec.Ports(), func(port int32) bool { return port != kubeletPort })
}

// restart is the plan for pods that only need to load their Secret again.
func (q *inquiry) restart() plan.Plan {
	workloads := q.Mounters()
	if len(workloads) == 0 {
		return byHand("restart the pods behind Service %s", q.Name)
	}
	var c changes
	q.restartBad(&c, workloads)
	if len(q.GoodPods()) > 0 {
		return plan.Plan{Summary: "restart the bad pods of " + prose.List(workloads), Changes: c}
	}
	return plan.Plan{Summary: "restart " + prose.List(workloads), Changes: c}
}

// restartBad restarts workloads, but for the replicas that serve well.
func (q *inquiry) restartBad(c *changes, workloads []*snapshot.Workload) {
	good := q.GoodPods()
	for _, w := range workloads {
		pods := q.Namespace.PodsOf(w)
		if bad := snapshot.Filter(pods, func(p *snapshot.Pod) bool { return !slices.Contains(good, p) }); len(bad) < len(pods) {
			q.evict(c, w, bad)
		} else {
			q.roll(c, w)
		}
	}
}

// ask is the plan that waits for a value that only a person knows.
func ask(key, placeholder, format string, args ...any) plan.Plan {
	return plan.Plan{Summary: fmt.Sprintf(format, args...), Needs: []plan.Need{{Flag: "set", Value: key + "=" + placeholder}}}
}

// lasting says where a change to an object has to be made to stay.
func lasting(meta snapshot.Meta) string {
	switch {
	case meta.Annotations[snapshot.ArgoTracking] != "" || meta.Labels["argocd.argoproj.io/instance"] != "":
		return "the source that Argo CD syncs " + meta.Name + " from"
	case meta.Labels["helm.toolkit.fluxcd.io/name"] != "":
		return "the values of Flux HelmRelease " + meta.Labels["helm.toolkit.fluxcd.io/name"]
	case meta.Labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "the source of Flux Kustomization " + meta.Labels["kustomize.toolkit.fluxcd.io/name"]
	case meta.Annotations[snapshot.HelmRelease] != "":
		return "the chart or values of Helm release " + meta.Annotations[snapshot.HelmRelease]
	}
	return ""
}

func lastingFor(w *snapshot.Workload) string {
	if w.Owner != nil {
		return w.Owner.String() + ", which owns " + w.String()
	}
	return lasting(w.Meta)
}
