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

// write is something that a controller must write before a backend can serve.
type write struct {
	group, resource string
	operation       admissionv1.OperationType
	// writer is CEL that holds for the component of Kubernetes that writes it.
	writer string
	// own is CEL that holds for the backend's own object alone.
	own string
}

func controller(name string) string {
	return `request.userInfo.username in ["system:serviceaccount:kube-system:` + name + `", "system:kube-controller-manager"]`
}

const (
	scheduler = `request.userInfo.username == "system:kube-scheduler"`
	kubelet   = `"system:nodes" in request.userInfo.groups`
	ownPod    = `request.name.startsWith("{workload}-")`
)

var (
	podWrite = write{"", "pods", admissionv1.Create, controller("{kind}-controller"),
		`request.operation == "CREATE" && has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.name.matches("{owner}"))`}
	replicaSetWrite = write{"apps", "replicasets", admissionv1.Create, controller("deployment-controller"), `request.name.matches("{owner}")`}
	rootCAWrite     = write{"", "configmaps", admissionv1.Create, controller("root-ca-cert-publisher"), `request.name == "` + snapshot.RootCA + `"`}
	accountWrite    = write{"", "serviceaccounts", admissionv1.Create, controller("service-account-controller"), `request.name == "default"`}

	// podWrites are needed for every new pod, and the last two above once for a namespace.
	podWrites = []write{
		podWrite, replicaSetWrite,
		{"", "pods/binding", admissionv1.Create, scheduler, ownPod},
		{"", "pods/status", admissionv1.Update, kubelet, ownPod},
		{"", "serviceaccounts/token", admissionv1.Create, kubelet, `request.name == "{account}"`},
		{"", "endpoints", admissionv1.Update, controller("endpoint-controller"), `request.name == "{service}"`},
		{"discovery.k8s.io", "endpointslices", admissionv1.Update, controller("endpointslice-controller"),
			`object != null && object.metadata.labels["kubernetes.io/service-name"] == "{service}"`},
	}
)

// writesFor adds what a workload needs before its first new pod: a record of its
// template, and the end of an old pod.
func writesFor(w *snapshot.Workload) []write {
	writes := slices.Clone(podWrites)
	if w.Kind != "Deployment" {
		writes = append(writes, write{"apps", "controllerrevisions", admissionv1.Create, controller("{kind}-controller"), ownPod})
	}
	if !w.Rollout.Surges() {
		writes = append(writes, write{"", "pods", admissionv1.Delete,
			"(" + controller("{kind}-controller") + " || " + kubelet + ")", `request.operation == "DELETE" && ` + ownPod})
	}
	return writes
}

// covers reports whether a fail-closed hook is asked about a write for a
// workload, its match conditions aside.
func (q *inquiry) covers(hook *snapshot.Hook, wr write, w *snapshot.Workload) bool {
	request := snapshot.Request{Group: wr.group, Version: "v1", Resource: wr.resource, Namespace: w.Namespace}
	if hook.FailOpen() || !hook.Admits(request, wr.operation) {
		return false
	}
	namespaceLabels := q.Namespace.Labels
	if namespaceLabels == nil {
		namespaceLabels = map[string]string{corev1.LabelMetadataName: w.Namespace}
	}
	objectLabels := w.PodLabels
	if wr == rootCAWrite || wr == accountWrite {
		objectLabels = nil
	}
	return snapshot.Matches(hook.Admission.NamespaceSelector, namespaceLabels) && snapshot.Matches(hook.Admission.ObjectSelector, objectLabels)
}

func (q *inquiry) mayBlock(wr write, w *snapshot.Workload) bool {
	return slices.ContainsFunc(q.HooksServedBy(q.Workloads), func(h *snapshot.Hook) bool { return q.covers(h, wr, w) })
}

// blockers lists the backend's hooks that would stop a workload getting a new pod
// while they fail. Match conditions are taken to have been written to prevent that.
func (q *inquiry) blockers(w *snapshot.Workload) []*snapshot.Hook {
	_, waiting := q.Notice(symptom.RootCAMissing)
	return snapshot.Filter(q.HooksServedBy(q.Workloads), func(h *snapshot.Hook) bool {
		if waiting != nil && q.covers(h, rootCAWrite, w) || lacksAccount(w) && q.covers(h, accountWrite, w) {
			return true
		}
		return h.Admission != nil && len(h.Admission.MatchConditions) == 0 &&
			slices.ContainsFunc(writesFor(w), func(wr write) bool { return q.covers(h, wr, w) })
	})
}

// exempt adds to each hook a match condition that lets the workload's own objects
// pass. It rests on who writes them, never on a label that anyone could set. It
// ends when the pods are up, unless a person wants it kept.
func (q *inquiry) exempt(c *changes, w *snapshot.Workload, hooks []*snapshot.Hook) {
	kind, owner := strings.ToLower(w.Kind), "^"+strings.ReplaceAll(w.Name, ".", "[.]")
	switch w.Kind {
	case "Deployment":
		kind, owner = "replicaset", owner+"-[a-z0-9]+"
	case "DaemonSet":
		kind = "daemon-set"
	}
	fill := strings.NewReplacer("{kind}", kind, "{owner}", owner+"$", "{service}", q.Service.Name,
		"{workload}", w.Name, "{account}", w.Template.ServiceAccount)
	name := "own-objects-of-" + w.Name
	name = strings.TrimRight(name[:min(len(name), 63)], "-.")

	for _, hook := range hooks {
		path := plan.Field("webhooks").Named(hook.Name).Field("matchConditions").Named(name)
		if slices.Contains(hook.Admission.MatchConditions, name) || c.edits(hookObject(hook), path) {
			continue
		}
		var clauses []string
		for _, wr := range append([]write{rootCAWrite, accountWrite}, writesFor(w)...) {
			if q.covers(hook, wr, w) || wr == podWrite && hook == q.refuser(w) {
				resource, subresource, _ := strings.Cut(wr.resource, "/")
				clause := fmt.Sprintf(`request.resource.resource == %q && %s && %s`, resource, wr.writer, wr.own)
				if subresource != "" {
					clause = fmt.Sprintf(`has(request.subResource) && request.subResource == %q && %s`, subresource, clause)
				}
				clauses = append(clauses, fill.Replace(clause))
			}
		}
		expression := fmt.Sprintf(`!(has(request.namespace) && request.namespace == %q && (%s))`, w.Namespace, strings.Join(clauses, " || "))
		edit := plan.Edit{Path: path, To: map[string]any{"name": name, "expression": expression}}
		if slices.Contains(q.answers.Allow, plan.AllowExemptOwnPods) {
			c.patch(hookObject(hook), edit)
		} else {
			c.patchForNow(hookObject(hook), edit)
		}
	}
}
