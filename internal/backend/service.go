package backend

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/lists"
)

// FindService finds a Service by NAMESPACE/NAME, and returns nil if it is absent or
// was not read.
func FindService(snap *snapshot.Snapshot, ref string) *snapshot.Service {
	namespace, name, _ := strings.Cut(ref, "/")
	if service := snap.Namespace(namespace).Service(name); service != nil && !service.Absent {
		return service
	}
	return nil
}

// RefTo names a port of a Service.
func RefTo(s *snapshot.Service, port int32) snapshot.ServiceRef {
	return snapshot.ServiceRef{Namespace: s.Namespace, Name: s.Name, Port: port}
}

// PortIndex finds a TCP port among a Service's, or returns -1.
func PortIndex(s *snapshot.Service, port int32) int {
	return slices.IndexFunc(s.Ports, func(p corev1.ServicePort) bool { return p.Port == port && p.Protocol == corev1.ProtocolTCP })
}

// Selects reports whether a Service selects pods with these labels.
func Selects(s *snapshot.Service, podLabels map[string]string) bool {
	return len(s.Selector) > 0 && labels.ValidatedSetSelector(s.Selector).Matches(labels.Set(podLabels))
}

// Matches reports whether a label selector, of which nil is the empty one,
// selects an object with these labels.
func Matches(selector *metav1.LabelSelector, objectLabels map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(objectLabels))
}

// PodsBehind lists the pods of a Service that are not on their way out.
func PodsBehind(n *snapshot.Namespace, service *snapshot.Service) []*snapshot.Pod {
	return lists.Filter(n.Pods, func(p *snapshot.Pod) bool { return !p.Leaving && Selects(service, p.Labels) })
}

// WorkloadsBehind lists the workloads whose pods a Service selects, or would select.
func WorkloadsBehind(n *snapshot.Namespace, service *snapshot.Service) []*snapshot.Workload {
	return lists.Filter(n.Workloads, func(w *snapshot.Workload) bool { return w.Kind != "Job" && Selects(service, w.PodLabels) })
}

// HooksCalling lists the hooks that refer to a Service, bystanders included.
// [Backend.HooksOf] does so without a search.
func HooksCalling(snap *snapshot.Snapshot, service *snapshot.Service) []*snapshot.Hook {
	return lists.Filter(snap.Hooks, func(h *snapshot.Hook) bool {
		return h.Service != nil && h.Service.Name == service.Name && h.Service.Namespace == service.Namespace
	})
}
