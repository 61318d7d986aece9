package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// Namespace returns what is known of a namespace, which may be nothing.
func (s *Snapshot) Namespace(name string) *Namespace {
	if namespace := s.Namespaces[name]; namespace != nil {
		return namespace
	}
	return &Namespace{Name: name}
}

// Service returns nil for a Service that was not read.
func (n *Namespace) Service(name string) *Service { return lists.LookUp(n.Services, name) }

// Secret returns nil for a Secret that was not read.
func (n *Namespace) Secret(name string) *Secret { return lists.LookUp(n.Secrets, name) }
