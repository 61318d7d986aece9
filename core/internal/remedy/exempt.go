package remedy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

// Exempt lets a workload's own objects past the hooks that wait for them, and wakes the
// controllers that have given up making them.
func (r Planner) Exempt(w *snapshot.Workload, hooks []*snapshot.Hook) plan.Plan {
	var c changes
	r.exempt(&c, w, hooks)
	if _, waiting := r.Event(symptom.RootCAMissing); waiting != nil || backend.LacksAccount(w) {
		c.patch(plan.Object{APIVersion: "v1", Kind: "Namespace", Name: w.Namespace}, r.stamp(nil))
	}
	if len(backend.PodsOf(r.Namespace, w)) < int(w.Replicas) || w.Blocked != nil {
		r.wake(&c, w)
	}
	return plan.Plan{
		Summary: "exempt the objects of " + w.String() + " from its hook, and have them created again", Changes: c,
		Lasting: fmt.Sprintf("%s: leave namespace %s out of the namespaceSelector; until then, --allow exempt-own-pods keeps the exemption",
			cmp.Or(Lasting(r.Hooks[0].Meta), "the manifest of "+prose.Registrations(hooks)), w.Namespace),
	}
}

// exempt adds to each hook a match condition that lets the workload's own objects
// pass. It rests on who writes them, never on a label that anyone could set. It
// ends when the pods are up, unless a person wants it kept.
func (r Planner) exempt(c *changes, w *snapshot.Workload, hooks []*snapshot.Hook) {
	kind, owner := strings.ToLower(w.Kind), "^"+strings.ReplaceAll(w.Name, ".", "[.]")
	switch w.Kind {
	case "Deployment":
		kind, owner = "replicaset", owner+"-[a-z0-9]+"
	case "DaemonSet":
		kind = "daemon-set"
	}
	fill := strings.NewReplacer("{kind}", kind, "{owner}", owner+"$", "{service}", r.Service.Name,
		"{workload}", w.Name, "{account}", w.Template.ServiceAccount)
	name := "own-objects-of-" + w.Name
	name = strings.TrimRight(name[:min(len(name), 63)], "-.")

	for _, hook := range hooks {
		path := plan.Field("webhooks").Named(hook.Name).Field("matchConditions").Named(name)
		if slices.Contains(hook.Admission.MatchConditions, name) || c.edits(hookObject(hook), path) {
			continue
		}
		var clauses []string
		for _, wr := range append([]backend.Write{backend.RootCAWrite, backend.AccountWrite}, backend.WritesFor(w)...) {
			if r.Covers(hook, wr, w) || wr == backend.PodWrite && hook == r.RefusingHook(w) {
				resource, subresource, _ := strings.Cut(wr.Resource, "/")
				clause := fmt.Sprintf(`request.resource.resource == %q && %s && %s`, resource, wr.Writer, wr.Own)
				if subresource != "" {
					clause = fmt.Sprintf(`has(request.subResource) && request.subResource == %q && %s`, subresource, clause)
				}
				clauses = append(clauses, fill.Replace(clause))
			}
		}
		expression := fmt.Sprintf(`!(has(request.namespace) && request.namespace == %q && (%s))`, w.Namespace, strings.Join(clauses, " || "))
		edit := plan.Edit{Path: path, To: map[string]any{"name": name, "expression": expression}}
		if slices.Contains(r.given.Allow, plan.AllowExemptOwnPods) {
			c.patch(hookObject(hook), edit)
		} else {
			c.patchForNow(hookObject(hook), edit)
		}
	}
}
