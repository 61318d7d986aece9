package backend

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/core/symptom"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// Write is something that a controller must write before a backend can serve.
type Write struct {
	Group, Resource string
	Operation       admissionv1.OperationType
	// Writer is CEL that holds for the component of Kubernetes that writes it.
	Writer string
	// Own is CEL that holds for the backend's own object alone.
	Own string
}

func controller(name string) string {
	return `request.userInfo.username in ["system:serviceaccount:kube-system:` + name + `", "system:kube-controller-manager"]`
}

const (
	scheduler = `request.userInfo.username == "system:kube-scheduler"`
	kubelet   = `"system:nodes" in request.userInfo.groups`
	ownPod    = `request.name.startsWith("{workload}-")`
)

// The writes that a rule asks about by name.
var (
	PodWrite = Write{"", "pods", admissionv1.Create, controller("{kind}-controller"),
		`request.operation == "CREATE" && has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.name.matches("{owner}"))`}
	ReplicaSetWrite = Write{"apps", "replicasets", admissionv1.Create, controller("deployment-controller"), `request.name.matches("{owner}")`}
	RootCAWrite     = Write{"", "configmaps", admissionv1.Create, controller("root-ca-cert-publisher"), `request.name == "` + snapshot.RootCA + `"`}
	AccountWrite    = Write{"", "serviceaccounts", admissionv1.Create, controller("service-account-controller"), `request.name == "default"`}

	// podWrites are needed for every new pod, and the last two above once for a namespace.
	podWrites = []Write{
		PodWrite, ReplicaSetWrite,
		{"", "pods/binding", admissionv1.Create, scheduler, ownPod},
		{"", "pods/status", admissionv1.Update, kubelet, ownPod},
		{"", "serviceaccounts/token", admissionv1.Create, kubelet, `request.name == "{account}"`},
		{"", "endpoints", admissionv1.Update, controller("endpoint-controller"), `request.name == "{service}"`},
		{"discovery.k8s.io", "endpointslices", admissionv1.Update, controller("endpointslice-controller"),
			`object != null && object.metadata.labels["kubernetes.io/service-name"] == "{service}"`},
	}
)

// WritesFor adds what a workload needs before its first new pod: a record of its
// template, and the end of an old pod.
func WritesFor(w *snapshot.Workload) []Write {
	writes := slices.Clone(podWrites)
	if w.Kind != "Deployment" {
		writes = append(writes, Write{"apps", "controllerrevisions", admissionv1.Create, controller("{kind}-controller"), ownPod})
	}
	if !Surges(w.Rollout) {
		writes = append(writes, Write{"", "pods", admissionv1.Delete,
			"(" + controller("{kind}-controller") + " || " + kubelet + ")", `request.operation == "DELETE" && ` + ownPod})
	}
	return writes
}

// Asks reports whether a fail-closed hook is asked about a request in the backend's
// namespace, or in none, its object selector and match conditions aside.
func (f *Facts) Asks(hook *snapshot.Hook, request snapshot.Request, operation admissionv1.OperationType) bool {
	if FailsOpen(hook) || !Admits(hook, request, operation) {
		return false
	}
	namespaceLabels := f.Namespace.Labels
	if namespaceLabels == nil {
		namespaceLabels = map[string]string{corev1.LabelMetadataName: request.Namespace}
	}
	return request.Namespace == "" || Matches(hook.Admission.NamespaceSelector, namespaceLabels)
}

// Covers reports whether a fail-closed hook is asked about a write for a
// workload, its match conditions aside.
func (f *Facts) Covers(hook *snapshot.Hook, wr Write, w *snapshot.Workload) bool {
	objectLabels := w.PodLabels
	if wr == RootCAWrite || wr == AccountWrite {
		objectLabels = nil
	}
	request := snapshot.Request{Group: wr.Group, Version: "v1", Resource: wr.Resource, Namespace: w.Namespace}
	return f.Asks(hook, request, wr.Operation) && Matches(hook.Admission.ObjectSelector, objectLabels)
}

// MayBlock reports whether any hook that the backend serves covers a write.
func (f *Facts) MayBlock(wr Write, w *snapshot.Workload) bool {
	return slices.ContainsFunc(f.HooksServedBy(f.Workloads), func(h *snapshot.Hook) bool { return f.Covers(h, wr, w) })
}

// Blockers lists the backend's hooks that would stop a workload getting a new pod
// while they fail. Match conditions are taken to have been written to prevent that.
func (f *Facts) Blockers(w *snapshot.Workload) []*snapshot.Hook {
	_, waiting := f.Event(symptom.RootCAMissing)
	return lists.Filter(f.HooksServedBy(f.Workloads), func(h *snapshot.Hook) bool {
		if waiting != nil && f.Covers(h, RootCAWrite, w) || LacksAccount(w) && f.Covers(h, AccountWrite, w) {
			return true
		}
		// Manifests may go into a namespace that has yet to get its root CA.
		return h.Admission != nil && len(h.Admission.MatchConditions) == 0 &&
			(f.Snapshot.InFiles && f.Covers(h, RootCAWrite, w) || slices.ContainsFunc(WritesFor(w), func(wr Write) bool { return f.Covers(h, wr, w) }))
	})
}

// LacksAccount reports whether a workload's pods wait for the default ServiceAccount.
func LacksAccount(w *snapshot.Workload) bool {
	return w.Blocked != nil && strings.Contains(w.Blocked.Text, `serviceaccount "default" not found`)
}

// RefusingHook is the hook whose failure stops a workload getting pods, or nil.
func (f *Facts) RefusingHook(w *snapshot.Workload) *snapshot.Hook {
	if w.Blocked == nil || w.Blocked.Hook == "" || w.Blocked.Symptom == symptom.Denied {
		return nil
	}
	// Names are unique only within a configuration, so the backend's own come first.
	for _, hook := range slices.Concat(f.Hooks, f.index.hooks().get(byOwnName, "", w.Blocked.Hook)) {
		if hook.Admission != nil && hook.Name == w.Blocked.Hook {
			return hook
		}
	}
	return nil
}

// StuckSuccessor returns a pod that a rollout waits for in vain, beside older ones that
// still get the traffic, and says why. It is nil where a repair of the certificate may help.
func (f *Facts) StuckSuccessor(w *snapshot.Workload) (*snapshot.Pod, string) {
	for _, pod := range PodsOf(f.Namespace, w) {
		i := slices.IndexFunc(pod.Statuses, func(s snapshot.ContainerStatus) bool { return strings.Contains(s.Reason, "Image") })
		switch {
		case !w.Staged || len(f.Endpoints) == 0:
		case pod.Unschedulable != "":
			return pod, "cannot be scheduled (" + pod.Unschedulable + ")"
		case i >= 0:
			return pod, "waits in " + pod.Statuses[i].Reason
		}
	}
	return nil, ""
}
