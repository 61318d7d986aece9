package diagnose

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/plan"
	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
)

var selfDeadlock = &Cause{
	ID: SelfDeadlock, Family: Backend,
	Title:       "The hook blocks its own backend",
	Explanation: "A fail-closed hook covers its own pods, or the kube-root-ca.crt ConfigMap that they mount. Once no pod is left to admit them, none can start.",
	Tell:        "kubectl describe on the ReplicaSet shows FailedCreate with the hook's own name, or the pod waits for kube-root-ca.crt.",
	Repair:      "Adds a match condition that exempts only the backend's own objects, by namespace, name and the controller that creates them, then wakes that controller.",
	Symptoms:    Weights{symptom.NoEndpoints: 5, symptom.ConnectionRefused: 4, symptom.RootCAMissing: 9},
	Clues:       []symptom.Clue{symptom.OwnPods},
	check:       checkDeadlock,
}

const rootCA = "kube-root-ca.crt"

func checkDeadlock(q *inquiry) *Finding {
	if q.working {
		return nil
	}
	for _, w := range q.workloads {
		if w.Replicas == 0 {
			continue
		}
		hooks, pods := q.blockers(w), q.Namespace.PodsOf(w)
		f := found("%s cannot get a pod, because its own hook must admit it first.", w)
		var c changes
		if pod, notice := q.notice(symptom.RootCAMissing); pod != nil && !pod.Running() && q.deserted() && q.mayBlock(rootCAWrite, w) {
			f.Summary = fmt.Sprintf("%s cannot start, because its own hook must first admit the ConfigMap %s that it mounts.", w, rootCA)
			q.exempt(&c, w, hooks)
			c.patch(plan.Object{APIVersion: "v1", Kind: "Namespace", Name: w.Namespace}, q.stamp(nil))
			return f.because("pod %s: %s", pod.Name, notice.Text).repairedBy(exemptionPlan(c, w, q.Hooks))
		}
		switch refuser := q.refuser(w); {
		case refuser != nil && q.leadsBack(refuser):
			f.because("%s: %s", w, w.Blocked.Text)
			if !slices.Contains(hooks, refuser) {
				hooks = append(hooks, refuser)
			}
		case len(pods) == 0 && w.Blocked == nil && len(hooks) > 0 && q.mayBlock(podWrite, w):
			f.because("it has no pod, and %s fails closed on pods of namespace %s", hooks[0].Name, w.Namespace)
		default:
			continue
		}
		q.exempt(&c, w, hooks)
		q.wake(&c, w)
		return f.repairedBy(exemptionPlan(c, w, hooks))
	}
	return nil
}

func exemptionPlan(c changes, w *snapshot.Workload, hooks []*snapshot.Hook) plan.Plan {
	where := lasting(hooks[0].Meta)
	if where == "" {
		where = "the manifest of " + registrations(hooks)
	}
	return plan.Plan{
		Summary: "exempt the objects of " + w.String() + " from its hook, and have them created again",
		Changes: c, Lasting: where + ": leave namespace " + w.Namespace + " out of the namespaceSelector",
	}
}

// wake ends the back-off of the controller that creates a workload's pods, which
// can last a quarter of an hour.
func (q *inquiry) wake(c *changes, w *snapshot.Workload) {
	object := workloadObject(w)
	if len(w.Revisions) > 0 {
		object = plan.Object{APIVersion: "apps/v1", Kind: "ReplicaSet", Namespace: w.Namespace, Name: w.Revisions[0].Name}
	}
	c.patch(object, q.stamp(nil))
}

// refuser is the hook whose failure stops a workload getting pods, or nil.
func (q *inquiry) refuser(w *snapshot.Workload) *snapshot.Hook {
	if w.Blocked == nil || w.Blocked.Hook == "" || w.Blocked.Symptom == symptom.Denied {
		return nil
	}
	// Names are unique only within a configuration, so the backend's own come first.
	for _, hook := range slices.Concat(q.Hooks, q.snap.Hooks) {
		if hook.Admission != nil && hook.Name == w.Blocked.Hook {
			return hook
		}
	}
	return nil
}

// leadsBack reports whether a hook is served by this backend, or by one whose own
// pods wait, through any number of others, on this one.
func (q *inquiry) leadsBack(hook *snapshot.Hook) bool {
	own := q.dependents(q.workloads)
	for range len(q.snap.Hooks) {
		if hook == nil || hook.Service == nil || slices.Contains(own, hook) {
			break
		}
		next := q.snap.BackendAt(*hook.Service)
		if next.Service == nil {
			return false
		}
		hook = nil
		for _, w := range next.Namespace.Behind(next.Service) {
			if refuser := q.refuser(w); refuser != nil {
				hook = refuser
			}
		}
	}
	return slices.Contains(own, hook)
}

// write is something that a controller must write before a backend can serve.
type write struct {
	group, resource string
	// controller is the service account in kube-system that writes it, with {kind}
	// for the kind of the pods' controller.
	controller string
	// own is CEL that holds for the backend's own object alone.
	own string
}

var (
	podWrite = write{"", "pods", "{kind}-controller",
		`request.operation == "CREATE" && has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.name.matches("{owner}"))`}
	rootCAWrite = write{"", "configmaps", "root-ca-cert-publisher", `request.name == "` + rootCA + `"`}

	vitalWrites = []write{
		podWrite, rootCAWrite,
		{"apps", "replicasets", "deployment-controller", `request.name.matches("{owner}")`},
		{"", "endpoints", "endpoint-controller", `request.name == "{service}"`},
		{"discovery.k8s.io", "endpointslices", "endpointslice-controller",
			`object != null && object.metadata.labels["kubernetes.io/service-name"] == "{service}"`},
	}
)

// covers reports whether a fail-closed hook is asked about a write for a
// workload, its match conditions aside.
func (q *inquiry) covers(hook *snapshot.Hook, wr write, w *snapshot.Workload) bool {
	request := snapshot.Request{Group: wr.group, Version: "v1", Resource: wr.resource, Namespace: w.Namespace}
	if hook.FailOpen() || !hook.Admits(request, admissionv1.Create) {
		return false
	}
	namespaceLabels := q.Namespace.Labels
	if namespaceLabels == nil {
		namespaceLabels = map[string]string{corev1.LabelMetadataName: w.Namespace}
	}
	objectLabels := w.PodLabels
	if wr == rootCAWrite {
		objectLabels = nil
	}
	return snapshot.Matches(hook.Admission.NamespaceSelector, namespaceLabels) && snapshot.Matches(hook.Admission.ObjectSelector, objectLabels)
}

func (q *inquiry) mayBlock(wr write, w *snapshot.Workload) bool {
	return slices.ContainsFunc(q.dependents(q.workloads), func(h *snapshot.Hook) bool { return q.covers(h, wr, w) })
}

// blockers lists the backend's hooks that would stop a workload getting a new pod
// while they fail. Match conditions are taken to have been written to prevent that.
func (q *inquiry) blockers(w *snapshot.Workload) []*snapshot.Hook {
	_, waiting := q.notice(symptom.RootCAMissing)
	return snapshot.Filter(q.dependents(q.workloads), func(h *snapshot.Hook) bool {
		if waiting != nil && q.covers(h, rootCAWrite, w) {
			return true
		}
		return h.Admission != nil && len(h.Admission.MatchConditions) == 0 &&
			slices.ContainsFunc(vitalWrites, func(wr write) bool { return wr != rootCAWrite && q.covers(h, wr, w) })
	})
}

// exempt adds to each hook a match condition that lets the workload's own objects
// pass. It rests on who writes them, never on a label that anyone could set.
func (q *inquiry) exempt(c *changes, w *snapshot.Workload, hooks []*snapshot.Hook) {
	kind, owner := strings.ToLower(w.Kind), "^"+strings.ReplaceAll(w.Name, ".", "[.]")
	switch w.Kind {
	case "Deployment":
		kind, owner = "replicaset", owner+"-[a-z0-9]+"
	case "DaemonSet":
		kind = "daemon-set"
	}
	fill := strings.NewReplacer("{kind}", kind, "{owner}", owner+"$", "{service}", q.Service.Name)
	name := "own-objects-of-" + w.Name
	name = strings.TrimRight(name[:min(len(name), 63)], "-.")

	for _, hook := range hooks {
		if slices.Contains(hook.Admission.MatchConditions, name) {
			continue
		}
		var clauses []string
		for _, wr := range vitalWrites {
			if q.covers(hook, wr, w) || wr == podWrite && hook == q.refuser(w) {
				clauses = append(clauses, fill.Replace(fmt.Sprintf(
					`request.resource.resource == %q && request.userInfo.username in ["system:serviceaccount:kube-system:%s", "system:kube-controller-manager"] && %s`,
					wr.resource, wr.controller, wr.own)))
			}
		}
		expression := fmt.Sprintf(`!(has(request.namespace) && request.namespace == %q && (%s))`, w.Namespace, strings.Join(clauses, " || "))
		c.patch(hookObject(hook), plan.Edit{
			Path: plan.Field("webhooks").Named(hook.Name).Field("matchConditions").Named(name),
			To:   map[string]any{"name": name, "expression": expression},
		})
	}
}
