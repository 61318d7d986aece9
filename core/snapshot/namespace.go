package snapshot

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/internal/lists"
)

// Namespace holds the objects of one namespace that bear on its hooks, each
// kind sorted by name.
type Namespace struct {
	Name string `json:"name"`
	// Labels is nil when the Namespace object was not read.
	Labels map[string]string `json:"labels,omitempty"`
	// Explored says that the namespace's workloads were all considered, so that
	// one which is not here is absent or unrelated.
	Explored bool `json:"explored,omitempty"`
	// CertificatesKnown says the same of its cert-manager Certificates.
	CertificatesKnown bool `json:"issuancesKnown,omitempty"`

	Services     []*Service     `json:"services,omitempty"`
	Workloads    []*Workload    `json:"workloads,omitempty"`
	Pods         []*Pod         `json:"pods,omitempty"`
	Secrets      []*Secret      `json:"secrets,omitempty"`
	Certificates []*Certificate `json:"issuances,omitempty"`
	Policies     []*Policy      `json:"policies,omitempty"`
	Budgets      []*Budget      `json:"budgets,omitempty"`
	// Uses says who depends on its Secrets and Services.
	Uses []*Use `json:"uses,omitempty"`
	// Unread lists the kinds of neighbour that could not be listed.
	Unread []string `json:"unread,omitempty"`
}

// Service is a Service, or the knowledge that there is none of this name.
type Service struct {
	Meta         `json:"metadata"`
	Absent       bool                 `json:"absent,omitempty"`
	ClusterIP    string               `json:"clusterIP,omitempty"`
	ExternalName string               `json:"externalName,omitempty"`
	Selector     map[string]string    `json:"selector,omitempty"`
	Ports        []corev1.ServicePort `json:"ports,omitempty"`
	// PublishNotReady says that pods get traffic before they are ready.
	PublishNotReady bool `json:"publishNotReady,omitempty"`
	// PodsKnown says that the pods that it selects are all in the Snapshot.
	PodsKnown bool `json:"podsKnown,omitempty"`
	// Endpoints counts the ready endpoints of a Service whose pods are not known.
	Endpoints *int `json:"endpoints,omitempty"`
	// EmptyPorts are its ports that none of those endpoints serves.
	EmptyPorts []int32 `json:"emptyPorts,omitempty"`
	Owner      *Owner  `json:"owner,omitempty"`
}

// Selects reports whether the Service selects pods with these labels.
func (s *Service) Selects(podLabels map[string]string) bool {
	return len(s.Selector) > 0 && labels.ValidatedSetSelector(s.Selector).Matches(labels.Set(podLabels))
}

// OpenShiftSecret is the Secret that the Service asks OpenShift for, or "".
func (s *Service) OpenShiftSecret() string {
	return cmp.Or(s.Annotations[OpenShiftSecret], s.Annotations[OpenShiftSecretAlpha])
}

// PortIndex finds a TCP port in Ports, or returns -1.
func (s *Service) PortIndex(port int32) int {
	return slices.IndexFunc(s.Ports, func(p corev1.ServicePort) bool { return p.Port == port && p.Protocol == corev1.ProtocolTCP })
}

// Ref names a port of the Service.
func (s *Service) Ref(port int32) ServiceRef {
	return ServiceRef{Namespace: s.Namespace, Name: s.Name, Port: port}
}

// Policy is a NetworkPolicy that limits what may reach pods.
type Policy struct {
	Meta        `json:"metadata"`
	PodSelector metav1.LabelSelector                    `json:"podSelector"`
	Ingress     []networkingv1.NetworkPolicyIngressRule `json:"ingress,omitempty"`
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Meta     `json:"metadata"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Allowed is how many of its ready pods may go now.
	Allowed int32 `json:"allowed"`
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

// Namespace returns what is known of a namespace, which may be nothing.
func (s *Snapshot) Namespace(name string) *Namespace {
	if namespace := s.Namespaces[name]; namespace != nil {
		return namespace
	}
	return &Namespace{Name: name}
}

// Service finds a Service by NAMESPACE/NAME, and returns nil if it is absent or
// was not read.
func (s *Snapshot) Service(ref string) *Service {
	namespace, name, _ := strings.Cut(ref, "/")
	if service := s.Namespace(namespace).Service(name); service != nil && !service.Absent {
		return service
	}
	return nil
}

// Service returns nil for a Service that was not read.
func (n *Namespace) Service(name string) *Service { return lists.LookUp(n.Services, name) }

// Secret returns nil for a Secret that was not read.
func (n *Namespace) Secret(name string) *Secret { return lists.LookUp(n.Secrets, name) }

// Certificate returns the cert-manager Certificate of a name, or nil.
func (n *Namespace) Certificate(name string) *Certificate { return lists.LookUp(n.Certificates, name) }

// CertificateFor returns the cert-manager Certificate that fills a Secret, or nil.
func (n *Namespace) CertificateFor(secret string) *Certificate {
	if i := slices.IndexFunc(n.Certificates, func(c *Certificate) bool { return c.Secret == secret }); i >= 0 {
		return n.Certificates[i]
	}
	return nil
}

// Workload returns the workload of a kind and a name, or nil.
func (n *Namespace) Workload(kind, name string) *Workload {
	return lists.LookUp(n.Workloads, kind+"/"+name)
}

// Pod returns the pod of a name, or nil.
func (n *Namespace) Pod(name string) *Pod { return lists.LookUp(n.Pods, name) }

// WorkloadOf returns the workload that runs a pod, or nil.
func (n *Namespace) WorkloadOf(pod *Pod) *Workload { return lists.LookUp(n.Workloads, pod.Workload) }

// PodsOf lists the pods of a workload that are not on their way out.
func (n *Namespace) PodsOf(workload *Workload) []*Pod {
	return lists.Filter(n.Pods, func(p *Pod) bool { return !p.Leaving && p.Workload == workload.Key() })
}

// Selected lists the pods of a Service that are not on their way out.
func (n *Namespace) Selected(service *Service) []*Pod {
	return lists.Filter(n.Pods, func(p *Pod) bool { return !p.Leaving && service.Selects(p.Labels) })
}

// Behind lists the workloads whose pods a Service selects, or would select.
func (n *Namespace) Behind(service *Service) []*Workload {
	return lists.Filter(n.Workloads, func(w *Workload) bool { return w.Kind != "Job" && service.Selects(w.PodLabels) })
}

// HooksOf lists the hooks that refer to a Service, bystanders included.
func (s *Snapshot) HooksOf(service *Service) []*Hook {
	return lists.Filter(s.Hooks, func(h *Hook) bool {
		return h.Service != nil && h.Service.Name == service.Name && h.Service.Namespace == service.Namespace
	})
}
