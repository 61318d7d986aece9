package remedy

import (
	"fmt"
	"slices"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
)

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
	return objectOf(backend.ResourceOf(hook.Kind).Group+"/v1", string(hook.Kind), hook.Meta)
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
		return other.Action == action && !other.Temporary && !other.Permanent && other.Object.String() == object.String()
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

// Ask is the plan that waits for a value that only a person knows.
func Ask(key, placeholder, format string, args ...any) plan.Plan {
	return plan.Plan{Summary: fmt.Sprintf(format, args...), Needs: []plan.Need{{Flag: "set", Value: key + "=" + placeholder}}}
}

// Lasting says where a change to an object has to be made to stay.
func Lasting(meta snapshot.Meta) string {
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
	return Lasting(w.Meta)
}

// ByHand is the plan where no safe repair exists.
func ByHand(format string, args ...any) plan.Plan {
	return plan.Plan{Next: fmt.Sprintf(format, args...)}
}
