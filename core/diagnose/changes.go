package diagnose

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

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
		return other.Action == action && other.Object.String() == object.String()
	})
	if i < 0 {
		i, *c = len(*c), append(*c, plan.Change{Action: action, Object: object})
	}
	change := &(*c)[i]
	for _, edit := range edits {
		if !slices.ContainsFunc(change.Edits, func(e plan.Edit) bool { return e.Path.String() == edit.Path.String() }) {
			change.Edits = append(change.Edits, edit)
		}
	}
}

func (c *changes) patch(object plan.Object, edits ...plan.Edit) {
	c.write(plan.Patch, object, edits...)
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

// unexpired drops the certificates that can no longer verify anything.
func (q *inquiry) unexpired(certs snapshot.Certificates) snapshot.Certificates {
	return snapshot.Filter(certs, func(c *x509.Certificate) bool { return q.Snapshot.Taken.Before(c.NotAfter) })
}

// extendBundle adds CAs to a hook's caBundle. Those that are there and still
// valid stay, because other replicas may depend on them.
func (q *inquiry) extendBundle(hook *snapshot.Hook, cas ...*x509.Certificate) plan.Edit {
	edit := plan.Edit{
		Path:   clientConfig(hook).Field("caBundle"),
		To:     encoded(append(q.unexpired(hook.CABundle.Certs), cas...)),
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
	// The hook cannot admit its own new pods while the old ones are broken, or gone.
	if !q.Working || !w.Rollout.Surges() || holdsNodePorts(&w.Template) {
		q.exempt(c, w, q.blockers(w))
	}
	// A partition would keep a stamp from some pods, and race us for the others.
	if len(edits) == 0 && w.Rollout != snapshot.Partitioned {
		edits = append(edits, q.stamp(plan.Field("spec", "template")))
	}
	// A new pod cannot start on a node while the old one holds its ports, or repels
	// it. Another node may be free, but a broken pod is no loss.
	if w.Rollout.Surges() && holdsNodePorts(&w.Template) || w.Rollout == snapshot.Spreading && !q.Working {
		edits = append(edits, plan.Edit{Path: plan.Field("spec", "strategy", "rollingUpdate", "maxUnavailable"), Unread: true, To: 1})
	}
	if len(edits) > 0 {
		c.patch(workloadObject(w), edits...)
	}
	stays := slices.Contains([]snapshot.Rollout{snapshot.OnDelete, snapshot.Partitioned, snapshot.Paused}, w.Rollout)
	for _, pod := range q.Namespace.PodsOf(w) {
		if stays || w.Rollout == snapshot.Ordered && !pod.Ready {
			c.write(plan.Delete, objectOf("v1", "Pod", pod.Meta))
		}
	}
}

// sparingPods holds back a plan that would delete pods which serve well. They would
// all stop at once, and an undo could not bring them back to their old certificate.
func (q *inquiry) sparingPods(p plan.Plan) plan.Plan {
	deleted := func(pod *snapshot.Pod) bool {
		return slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Object == objectOf("v1", "Pod", pod.Meta) })
	}
	if slices.ContainsFunc(q.Endpoints, deleted) {
		return byHand("%s, one pod at a time: its pods are not replaced until they are deleted", p.Summary)
	}
	return p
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
	if len(q.Workloads) == 0 {
		return byHand("restart the pods behind Service %s", q.Name)
	}
	var c changes
	for _, workload := range q.Workloads {
		q.roll(&c, workload)
	}
	return plan.Plan{Summary: "restart " + list(q.Workloads), Changes: c}
}

// needs holds a plan back until a person has allowed it.
func (q *inquiry) needs(p *plan.Plan, consent string) {
	need := plan.Need{Flag: "allow", Value: consent}
	if !slices.Contains(q.answers.Allow, consent) && !slices.Contains(p.Needs, need) {
		p.Needs = append(p.Needs, need)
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
		return w.Owner.Kind + " " + w.Owner.Name + ", which owns " + w.String()
	}
	return lasting(w.Meta)
}
